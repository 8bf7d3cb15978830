// Package witness lets tests see whether two guarded commands ever ran at once.
//
// A witness appends its id, its epoch, its pid and the time to a shared file
// every few milliseconds. The test binary itself plays the part: importing this
// package is enough.
package witness

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// patience bounds every wait. It is generous, for the sake of loaded machines.
const patience = 30 * time.Second

// A Log is the file that the witnesses of one lease share.
type Log struct {
	t    testing.TB
	path string
}

// New returns an empty log. When the test ends the log is removed, and any
// witness that is still running exits.
func New(t testing.TB) *Log {
	t.Helper()
	l := &Log{t, filepath.Join(t.TempDir(), "witness.log")}
	if err := os.WriteFile(l.path, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	return l
}

// Path is the log's file, for a witness that is another program. Each of its lines
// holds an id, an epoch, a pid and the Unix time in nanoseconds, with spaces between.
func (l *Log) Path() string { return l.path }

// Options say how a witness behaves. By default it runs until a signal kills it.
type Options struct {
	For      time.Duration // exit after this long
	ExitCode int           // with this code
	Stubborn bool          // ignore TERM, INT, HUP and QUIT
	Linger   time.Duration // after one of those, go on for this long and then exit with ExitCode
}

// Command returns the arguments that start a witness. The id has no spaces. The
// epoch comes from LEASE_EPOCH.
func (l *Log) Command(id string, o Options) []string {
	l.t.Helper()
	self, err := os.Executable()
	if err != nil {
		l.t.Fatal(err)
	}
	return []string{self, marker, l.path, id, fmt.Sprintf(optionsFormat, o.For, o.ExitCode, o.Stubborn, o.Linger)}
}

// A Span is the time for which one id was seen running under one epoch.
type Span struct {
	ID          string
	Epoch       int64
	PID         int // of the last process that wrote
	First, Last time.Time
}

func (s Span) String() string {
	const clock = "15:04:05.000"
	return fmt.Sprintf("%s (epoch %d, %s to %s)", s.ID, s.Epoch, s.First.Format(clock), s.Last.Format(clock))
}

// Spans returns what has run so far, in order of starting.
func (l *Log) Spans() []Span {
	l.t.Helper()
	data, err := os.ReadFile(l.path)
	if err != nil {
		l.t.Fatal(err)
	}
	var spans []Span
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var seen Span
		var nanos int64
		if _, err := fmt.Sscanf(string(line), lineFormat, &seen.ID, &seen.Epoch, &seen.PID, &nanos); err != nil {
			l.t.Fatalf("witness line %q: %v", line, err)
		}
		seen.First, seen.Last = time.Unix(0, nanos), time.Unix(0, nanos)
		i := slices.IndexFunc(spans, func(s Span) bool { return s.ID == seen.ID && s.Epoch == seen.Epoch })
		if i < 0 {
			spans = append(spans, seen)
		} else if seen.Last.After(spans[i].Last) {
			spans[i].Last, spans[i].PID = seen.Last, seen.PID
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.First.UnixNano(), b.First.UnixNano()) })
	return spans
}

// Await waits until the witness with this id is seen running at some time after
// the call, or has run and is the latest to have started.
func (l *Log) Await(id string) Span {
	l.t.Helper()
	for start := time.Now(); time.Since(start) < patience; time.Sleep(2 * interval) {
		spans := l.Spans()
		for i, s := range slices.Backward(spans) {
			if s.ID == id && (i == len(spans)-1 || s.Last.After(start)) {
				return s
			}
		}
	}
	l.t.Fatalf("witness %s did not run; these did: %v", id, l.Spans())
	return Span{}
}

// Check fails the test if one term's work overlapped another's (G6), or came
// after that of a higher epoch (G2).
func (l *Log) Check() {
	l.t.Helper()
	spans := l.Spans()
	for i, earlier := range spans {
		for _, later := range spans[i+1:] {
			switch {
			case later.Epoch == earlier.Epoch && later.ID != earlier.ID:
				l.t.Errorf("%v and %v share an epoch", earlier, later)
			case !earlier.Last.Before(later.First):
				l.t.Errorf("%v overlaps %v", earlier, later)
			case later.Epoch < earlier.Epoch:
				l.t.Errorf("%v ran after %v", later, earlier)
			}
		}
	}
}
