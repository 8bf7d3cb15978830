package job

import (
	"context"
	"fmt"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

const (
	// saveLimit outlasts the 25 s for which a server works on a request.
	saveLimit = 30 * time.Second
	// passOnPatience is how long a reader of the output can hold up the release,
	// or the exit of a job that was told to stop.
	passOnPatience = time.Second
	// interimEvery is how often the output of a running command is saved, if it has changed.
	interimEvery = 3 * time.Second
)

// keptOutput is the output of one term's command.
type keptOutput struct {
	*capture
	term *leasesvc.Term
	// patienceEnds fires once a reader is no longer waited for. It may be nil.
	patienceEnds <-chan time.Time
	// ended is closed once the command is gone, and interimOver once no interim save is under way after that.
	ended, interimOver chan struct{}
}

// keepOutput saves the output while the command runs, so that it can be followed,
// and outlives a host that is killed.
func keepOutput(output *capture, term *leasesvc.Term) *keptOutput {
	o := &keptOutput{capture: output, term: term, ended: make(chan struct{}), interimOver: make(chan struct{})}
	go func() {
		defer close(o.interimOver)
		for saved := int64(0); ; {
			select {
			case <-time.After(interimEvery):
			case <-o.ended:
				return
			}
			// A failure is not told of. The next save makes up for it, or the final one reports its own.
			if size := o.transcript.size(); size != saved && o.save(o.transcript.interim()) == nil {
				saved = size
			}
		}
	}()
	return o
}

// save is never called off, since the server might then store it after a later one.
func (o *keptOutput) save(text string, truncated bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), saveLimit)
	defer cancel()
	return o.term.SaveOutput(ctx, text, truncated)
}

// settle gives the output a moment to be passed on, so that a file is whole before
// the next holder starts. It returns an error if some could not be.
func (o *keptOutput) settle() error {
	close(o.ended)
	o.finish()
	select {
	case <-o.passed:
	case <-time.After(passOnPatience):
	}
	return o.failure()
}

// saveOutput sends the last term's output. It is called after the release, so
// that it cannot delay or fail that, and it returns at once.
func (j *job) saveOutput(ctx context.Context) {
	output := j.output
	if j.output = nil; output == nil {
		return
	}
	j.saving.Go(func() {
		<-output.interimOver
		if err := output.save(output.transcript.final()); err != nil {
			j.report.Warn(fmt.Sprintf("the output was not kept: %v", err))
		}
		output.awaitReader(ctx)
		if err := output.failure(); err != nil {
			j.report.Warn(err.Error())
		}
	})
}

// awaitReader waits for a slow reader as the command itself would have: until it
// has read everything, or until the job is told to stop.
func (o *keptOutput) awaitReader(ctx context.Context) {
	select {
	case <-o.passed:
	case <-o.patienceEnds:
	case <-ctx.Done():
	}
}
