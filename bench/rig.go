package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

// A rig starts the processes of one run, and removes them at its end.
type rig struct {
	binaries []string
	settings []string // Postgres's
	logs     string

	dir        string
	cluster    *testdb.Cluster
	postmaster int
	serial     int
}

func newRig(flags *flag.FlagSet) *rig {
	// These undo the economies of a test cluster, and leave Postgres's defaults.
	r := &rig{settings: []string{"shared_buffers = 128MB", "max_connections = 100", "wal_keep_size = 0", "jit = on",
		"dynamic_shared_memory_type = posix"}}
	flags.Func("binary", "a prebuilt leasesvc `file`; compare and contended take several (default: build this checkout)", func(path string) error {
		path, err := exec.LookPath(path)
		r.binaries = append(r.binaries, path)
		return err
	})
	flags.Func("postgres", "a `line` for postgresql.conf; may be repeated", func(line string) error {
		r.settings = append(r.settings, line)
		return nil
	})
	flags.StringVar(&r.logs, "logs", "", "keep the servers' logs in this `folder`")
	return r
}

// path names a new file in the run's temporary folder.
func (r *rig) path(name string) string {
	if r.dir == "" {
		dir, err := os.MkdirTemp("", "leasesvc-bench-")
		must(err)
		cleanup, err := testproc.AtExit(`rm -rf "$1"`, dir)
		must(err)
		atExit(cleanup.Run)
		r.dir = dir
	}
	r.serial++
	return filepath.Join(r.dir, fmt.Sprintf("%d-%s", r.serial, name))
}

// allBinaries returns those that were given, or else one built as releases are.
func (r *rig) allBinaries() []string {
	if len(r.binaries) == 0 {
		log.Print("building leasesvc")
		path := r.path("leasesvc")
		build := exec.Command("go", "build", "-C", "..", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/leasesvc")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		output(build)
		r.binaries = []string{path}
	}
	return r.binaries
}

// label tells the binaries apart, if there are several.
func (r *rig) label(i int) string {
	if len(r.binaries) == 1 {
		return ours
	}
	return fmt.Sprintf("%d: %s", i+1, filepath.Base(r.binaries[i]))
}

func (r *rig) binary() string {
	if len(r.binaries) > 1 {
		fail("only compare and contended take more than one -binary")
	}
	return r.allBinaries()[0]
}

func output(cmd *exec.Cmd) string {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		fail("%s: %v", cmd, err)
	}
	return strings.TrimSpace(string(out))
}

// database returns the URL of a new, empty database on the run's one Postgres.
func (r *rig) database() string {
	if r.cluster == nil {
		r.startPostgres()
	}
	r.serial++
	name := "bench" + strconv.Itoa(r.serial)
	// The checkpoint keeps the copying of the template out of the measurements.
	testdb.Exec(asTest{}, r.cluster.AdminURL(), "CREATE DATABASE "+name+" OWNER app", "CHECKPOINT")
	return strings.Replace(r.cluster.URL(), "/app?", "/"+name+"?", 1)
}

func (r *rig) startPostgres() {
	r.cluster = testdb.NewCluster(asTest{})
	r.cluster.Configure(r.settings...)
	r.cluster.Stop()
	r.cluster.Start()
	admin := r.cluster.AdminURL()
	r.postmaster = query[int](admin, `SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int`)
	log.Printf("postgres: pid %d, %s", r.postmaster, admin)
	fmt.Printf("%d cores, %s, Postgres %s with fsync %s.\n", runtime.NumCPU(), runtime.Version(),
		query[string](admin, "SHOW server_version"), query[string](admin, "SHOW fsync"))
}

func query[T any](databaseURL, sql string) T { return testdb.Value[T](asTest{}, databaseURL, sql) }

// A server is a process that answers HTTP.
type server struct {
	*process
	url string
}

// serve starts leasesvc with its default settings, and waits until it listens.
func (r *rig) serve(binary, databaseURL string) server {
	addr := freeAddr()
	s := server{r.start("leasesvc", binary, "serve", "--listen", addr, "--database", databaseURL), "http://" + addr}
	awaitListener(addr)
	return s
}

func freeAddr() string {
	addr, err := testproc.FreeAddr()
	must(err)
	return addr
}

func awaitListener(addr string) {
	await("a listener at "+addr, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}
