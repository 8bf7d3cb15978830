package testdb

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

// binDir finds the folder that holds initdb and its kin.
var binDir = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("LEASESVC_TEST_POSTGRES_BIN"); dir != "" {
		return dir, nil
	}
	candidates, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		candidates = append(candidates, onPath)
	}
	for _, initdb := range slices.Backward(candidates) {
		initdb, _ = filepath.EvalSymlinks(initdb)
		if _, err := os.Stat(filepath.Join(filepath.Dir(initdb), "postgres")); err == nil {
			return filepath.Dir(initdb), nil
		}
	}
	return "", errors.New("no Postgres found: install it (apt-get install postgresql, or brew install postgresql), " +
		"or set LEASESVC_TEST_POSTGRES_BIN to the folder that holds initdb")
})

// owner is the user that servers run as: nil for this one, or postgres if this one is root, which they refuse.
var owner = sync.OnceValues(func() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	u, err := user.Lookup("postgres")
	if err != nil {
		return nil, fmt.Errorf("as root, the tests run Postgres as user postgres: %w", err)
	}
	uid, uidErr := strconv.ParseUint(u.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(u.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
})

// ownedDir makes a temporary folder that belongs to the owner, and returns how to run a process as that user.
func ownedDir() (string, *syscall.SysProcAttr, error) {
	credential, err := owner()
	if err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp("", "leasesvc-testdb-")
	if err == nil && credential != nil {
		err = os.Chown(dir, int(credential.Uid), int(credential.Gid))
	}
	return dir, &syscall.SysProcAttr{Credential: credential}, err
}

// A node is one data directory and the address that it is served on.
type node struct {
	bin, dir, addr string
	asOwner        *syscall.SysProcAttr
	cleanup        *testproc.Cleanup
	env            []string // added to the server's environment
}

// SIGQUIT is Postgres's immediate shutdown, which ends by removing the pid file.
const removeNode = `pidfile=$1/data/postmaster.pid
if read -r pid <"$pidfile" && kill -QUIT "$pid"; then
	i=0; while [ -e "$pidfile" ] && [ $((i += 1)) -lt 500 ]; do sleep 0.02; done
fi
rm -rf "$1" || { sleep 2; rm -rf "$1"; }`

func newNode(env []string) (n *node, err error) {
	n = &node{env: env}
	if n.bin, err = binDir(); err != nil {
		return nil, err
	}
	if n.addr, err = testproc.FreeAddr(); err != nil {
		return nil, err
	}
	if n.dir, n.asOwner, err = ownedDir(); err != nil {
		return nil, err
	}
	n.cleanup, err = testproc.AtExit(removeNode, n.dir)
	return n, err
}

const settings = `
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 500
shared_buffers = 32MB
dynamic_shared_memory_type = mmap
jit = off
wal_retrieve_retry_interval = 100ms
`

func newPrimary(env []string) (*node, error) {
	n, err := newNode(env)
	if err != nil {
		return nil, err
	}
	err = n.run("initdb", "-D", n.data(), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	if err != nil {
		return nil, err
	}
	keepLog := "wal_keep_size = 256MB"
	if version, _ := os.ReadFile(filepath.Join(n.data(), "PG_VERSION")); string(version) == "12\n" {
		keepLog = "wal_keep_segments = 16"
	}
	if err := n.configure(settings, keepLog); err != nil {
		return nil, err
	}
	return n, n.start()
}

func (n *node) data() string { return filepath.Join(n.dir, "data") }

func (n *node) url(role, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", role, clusterPassword, n.addr, database)
}

// configure appends to the file that Postgres reads last, where a later line wins.
func (n *node) configure(lines ...string) error {
	f, err := os.OpenFile(filepath.Join(n.data(), "postgresql.auto.conf"), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(strings.Join(lines, "\n") + "\n")
	return errors.Join(err, f.Close())
}

func (n *node) start() error {
	_, port, _ := net.SplitHostPort(n.addr)
	logFile := filepath.Join(n.dir, "log")
	pgCtl := []string{filepath.Join(n.bin, "pg_ctl"), "start", "-D", n.data(), "-l", logFile, "-o", "-p " + port}
	if err := n.runPath("env", slices.Concat(n.env, pgCtl)...); err != nil {
		log, _ := os.ReadFile(logFile)
		return fmt.Errorf("%w\n%s", err, log)
	}
	return nil
}

func (n *node) run(program string, args ...string) error {
	return n.runPath(filepath.Join(n.bin, program), args...)
}

func (n *node) runPath(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = n.dir, n.asOwner
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
