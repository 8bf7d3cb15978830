package testdb

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

const (
	clusterDatabase = "app" // also its owner
	clusterPassword = "not-a-secret"
)

// A Cluster is a private Postgres server, which a test may stop, crash and
// replicate. Its methods fail the test, so call them on the test's goroutine.
type Cluster struct {
	t    testing.TB
	node *node
	// machine is nil unless the cluster is adjustable.
	machine *machine
}

// NewCluster starts a primary with one empty database. It is removed when the test ends.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	return newCluster(t, nil)
}

func newCluster(t testing.TB, env []string) *Cluster {
	t.Helper()
	testproc.SkipIfShort(t, "it needs a Postgres of its own")
	n, err := newPrimary(env)
	must(t, err)
	t.Cleanup(n.cleanup.Run)
	must(t, createDatabase(n.url("postgres", "postgres"), clusterDatabase, clusterPassword))
	return &Cluster{t: t, node: n}
}

// URL names the database, as the ordinary role that owns it.
func (c *Cluster) URL() string { return c.node.url(clusterDatabase, clusterDatabase) }

// AdminURL names the same database, as the superuser.
func (c *Cluster) AdminURL() string { return c.node.url("postgres", clusterDatabase) }

// Addr is the server's host and port.
func (c *Cluster) Addr() string { return c.node.addr }

// Start starts a stopped server on its old port, and waits until it takes connections.
func (c *Cluster) Start() {
	c.t.Helper()
	must(c.t, c.node.start())
}

// Stop shuts the server down cleanly.
func (c *Cluster) Stop() { c.control("stop", "-m", "fast") }

// Crash ends the server with no checkpoint, so the next Start must recover.
func (c *Cluster) Crash() { c.control("stop", "-m", "immediate") }

// Promote turns a standby into a primary, and waits until it takes writes.
func (c *Cluster) Promote() { c.control("promote") }

// Remove ends the server and deletes its files before the test ends.
func (c *Cluster) Remove() { c.node.cleanup.Run() }

func (c *Cluster) control(args ...string) {
	c.t.Helper()
	must(c.t, c.node.run("pg_ctl", append(args, "-D", c.node.data())...))
}

// Configure adds lines to the server's configuration, for its next Start.
func (c *Cluster) Configure(lines ...string) {
	c.t.Helper()
	must(c.t, c.node.configure(lines...))
}

// Backup takes a base backup of the running server, and returns it as a cluster
// that is not started. Started as it is, it behaves as a restored file copy.
func (c *Cluster) Backup() *Cluster {
	c.t.Helper()
	n, err := newNode(c.node.env)
	must(c.t, err)
	c.t.Cleanup(n.cleanup.Run)
	must(c.t, n.run("pg_basebackup", "-d", c.AdminURL(), "-D", n.data(), "--checkpoint=fast", "--no-sync"))
	return &Cluster{t: c.t, node: n, machine: c.machine}
}

// ColdCopy stops the server, copies its files, and starts it again. The copy is
// not started. Unlike a Backup, it goes on from the very place in the log where it was taken.
func (c *Cluster) ColdCopy() *Cluster {
	c.t.Helper()
	n, err := newNode(c.node.env)
	must(c.t, err)
	c.t.Cleanup(n.cleanup.Run)
	c.Stop()
	must(c.t, n.runPath("cp", "-Rp", c.node.data(), n.data()))
	c.Start()
	return &Cluster{t: c.t, node: n, machine: c.machine}
}

// Standby returns a running, asynchronous standby that streams from this server.
func (c *Cluster) Standby() *Cluster {
	c.t.Helper()
	return c.StandbyVia(c.Addr())
}

// StandbyVia is Standby with the stream led through addr, such as a proxy's.
func (c *Cluster) StandbyVia(addr string) *Cluster {
	c.t.Helper()
	s := c.Backup()
	s.Configure(fmt.Sprintf("primary_conninfo = 'postgres://postgres@%s/?sslmode=disable'", addr))
	s.startWith("standby.signal")
	Await(c.t, s.AdminURL(), "SELECT count(*) > 0 FROM pg_stat_wal_receiver WHERE status = 'streaming'")
	return s
}

// RecoverTo starts a Backup, replays the log of source up to a point made by
// pg_create_restore_point, and waits until it takes writes.
func (c *Cluster) RecoverTo(source *Cluster, restorePoint string) {
	c.t.Helper()
	c.Configure(
		fmt.Sprintf(`restore_command = 'cp "%s/pg_wal/%%f" "%%p"'`, source.node.data()),
		fmt.Sprintf("recovery_target_name = '%s'", restorePoint),
		"recovery_target_action = promote")
	c.startWith("recovery.signal")
	Await(c.t, c.AdminURL(), "SELECT NOT pg_is_in_recovery()")
}

func (c *Cluster) startWith(signalFile string) {
	c.t.Helper()
	must(c.t, c.node.runPath("touch", filepath.Join(c.node.data(), signalFile)))
	c.Start()
}

// Program returns the path of an installed Postgres program, such as pg_dump.
func Program(t testing.TB, name string) string {
	t.Helper()
	dir, err := binDir()
	must(t, err)
	return filepath.Join(dir, name)
}
