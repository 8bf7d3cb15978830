package job

import (
	"context"
	"errors"
	"io"
)

// ErrDrained says that the job gave up before its work began, because [Spec.Drain] ended.
var ErrDrained = errors.New("drained")

// untilDrained returns a context that the end of the drain pipe ends, unless the
// work has begun by then.
func (j *job) untilDrained(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	if j.Drain != nil {
		go func() {
			_, _ = io.Copy(io.Discard, j.Drain) // a broken pipe has ended too
			j.drainOrBegin.Do(func() { cancel(ErrDrained) })
		}()
	}
	return ctx, func() { cancel(nil) }
}

// ignoreDrain is called as the work begins. Once it has returned, a drain has
// either ended the context already, or never will.
func (j *job) ignoreDrain() { j.drainOrBegin.Do(func() {}) }
