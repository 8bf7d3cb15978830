package testdb

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

// A machine is the disk and the clock that an adjustable cluster believes it has.
// Libraries that are preloaded into Postgres read their settings from these files.
type machine struct {
	flushDelayFile, clockOffsetFile string
}

// NewAdjustableCluster is NewCluster with a disk that can be slowed and a clock
// that can be stepped while it runs. Its backups and standbys share both. It needs Linux.
func NewAdjustableCluster(t testing.TB) *Cluster {
	t.Helper()
	testproc.SkipIfShort(t, "it needs libfaketime")
	faketime, _ := filepath.Glob("/usr/lib/*/faketime/libfaketime.so.1")
	if len(faketime) == 0 {
		t.Fatal("testdb: no libfaketime found: install it (apt-get install faketime)")
	}
	return newAdjustableCluster(t, faketime[0])
}

// NewSlowDiskCluster is NewAdjustableCluster with the true clock, which is much cheaper to read.
func NewSlowDiskCluster(t testing.TB) *Cluster {
	t.Helper()
	c := newAdjustableCluster(t)
	c.machine.clockOffsetFile = ""
	return c
}

func newAdjustableCluster(t testing.TB, libraries ...string) *Cluster {
	t.Helper()
	testproc.SkipIfShort(t, "it needs a C compiler")
	slowFlush, err := slowFlushLibrary()
	must(t, err)
	dir, err := testproc.SharedDir()
	must(t, err)
	m := &machine{filepath.Join(dir, "flush-delay"), filepath.Join(dir, "clock-offset")}
	must(t, replaceFile(m.clockOffsetFile, "+0"))
	c := newCluster(t, []string{
		"LD_PRELOAD=" + strings.Join(append(libraries, slowFlush), ":"),
		"SLOWFLUSH_FILE=" + m.flushDelayFile,
		"FAKETIME_TIMESTAMP_FILE=" + m.clockOffsetFile,
		"FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1",
	})
	c.machine = m
	t.Cleanup(func() { c.SetFlushDelay(0) })
	return c
}

// SetFlushDelay makes each flush of the write-ahead log take d longer, those that have begun included.
// Postgres flushes one at a time, so a commit can wait for three: the one in progress, one that the WAL writer has queued, and its own.
func (c *Cluster) SetFlushDelay(d time.Duration) {
	c.t.Helper()
	must(c.t, replaceFile(c.adjustable().flushDelayFile, fmt.Sprint(d.Milliseconds())))
}

// SetClockOffset steps the server's clock to the true time plus d.
func (c *Cluster) SetClockOffset(d time.Duration) {
	c.t.Helper()
	if c.adjustable().clockOffsetFile == "" {
		c.t.Fatal("testdb: this cluster has the true clock")
	}
	must(c.t, replaceFile(c.machine.clockOffsetFile, fmt.Sprintf("%+.3f", d.Seconds())))
}

func (c *Cluster) adjustable() *machine {
	c.t.Helper()
	if c.machine == nil {
		c.t.Fatal("testdb: this cluster was not made by NewAdjustableCluster")
	}
	return c.machine
}

// replaceFile never lets a reader see half of the text.
func replaceFile(path, text string) error {
	if err := os.WriteFile(path+".new", []byte(text+"\n"), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

//go:embed preload/slowflush.c
var slowFlushSource string

var slowFlushLibrary = sync.OnceValues(func() (string, error) {
	dir, err := testproc.SharedDir()
	if err != nil {
		return "", err
	}
	slowFlush := filepath.Join(dir, "slowflush.so")
	cc := exec.Command("cc", "-shared", "-fPIC", "-o", slowFlush, "-x", "c", "-")
	cc.Stdin = strings.NewReader(slowFlushSource)
	if out, err := cc.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cc, err, out)
	}
	return slowFlush, nil
})
