package stored

import (
	"context"
	"sync/atomic"
)

type term struct {
	name  string
	epoch int64
}

// WatchCommits returns a context under which [NoteCommit] sets committed.
func WatchCommits(ctx context.Context, name string, epoch int64, committed *atomic.Bool) context.Context {
	return context.WithValue(ctx, term{name, epoch}, committed)
}

// NoteCommit does nothing if ctx is not derived from that of the term's work.
func NoteCommit(ctx context.Context, name string, epoch int64) {
	if committed, ok := ctx.Value(term{name, epoch}).(*atomic.Bool); ok {
		committed.Store(true)
	}
}
