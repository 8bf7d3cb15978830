package job

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

// A SignalError is the cause of a context that a signal ended.
type SignalError struct{ signal syscall.Signal }

func (e SignalError) Error() string {
	names := map[syscall.Signal]string{syscall.SIGHUP: "HUP", syscall.SIGINT: "INT", syscall.SIGQUIT: "QUIT", syscall.SIGTERM: "TERM"}
	return "stopped by SIG" + names[e.signal]
}

// Code is the exit code of a process that the signal has killed.
func (e SignalError) Code() int { return 128 + int(e.signal) }

// deliberate is true of the signals that people and supervisors send to end a process.
func (e SignalError) deliberate() bool {
	return e.signal == syscall.SIGTERM || e.signal == syscall.SIGINT
}

// UntilSignal returns a context that TERM, INT, HUP or QUIT ends.
func UntilSignal(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	supervise.Notify(signals)
	go func() {
		select {
		case sig := <-signals:
			cancel(SignalError{sig.(syscall.Signal)})
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// flushSignals returns once every signal that has reached the process is in its
// channels, which signal.Stop waits for.
func flushSignals() {
	spare := make(chan os.Signal, 1)
	signal.Notify(spare, syscall.SIGTERM)
	signal.Stop(spare)
}
