package testdb

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

const pgBouncerConfig = `[databases]
%s = host=%s port=%s user=%s password='%s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
default_pool_size = 10
max_client_conn = 500
`

// PgBouncer returns a URL that leads to the same database through a new PgBouncer in transaction mode.
func PgBouncer(t testing.TB, databaseURL string) string {
	t.Helper()
	testproc.SkipIfShort(t, "it needs PgBouncer")
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		t.Fatal("testdb: no PgBouncer found: install it (apt-get install pgbouncer, or brew install pgbouncer)")
	}
	u, err := url.Parse(databaseURL)
	must(t, err)
	addr, err := testproc.FreeAddr()
	must(t, err)
	dir, asOwner, err := ownedDir()
	must(t, err)

	_, port, _ := net.SplitHostPort(addr)
	password, _ := u.User.Password()
	config := filepath.Join(dir, "pgbouncer.ini")
	must(t, os.WriteFile(config, fmt.Appendf(nil, pgBouncerConfig,
		u.Path[1:], u.Hostname(), cmp.Or(u.Port(), "5432"), u.User.Username(), password, port), 0o644))

	cmd := exec.Command(program, "-q", config)
	cmd.Dir, cmd.SysProcAttr = dir, asOwner
	must(t, cmd.Start())
	cleanup, err := testproc.AtExit(`kill -KILL "$1"; rm -rf "$2"`, strconv.Itoa(cmd.Process.Pid), dir)
	must(t, err)
	t.Cleanup(func() {
		cleanup.Run()
		_ = cmd.Wait()
	})

	u.Host, u.RawQuery = addr, "sslmode=disable"
	Await(t, u.String(), "SELECT true")
	return u.String()
}
