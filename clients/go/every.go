package leasesvc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// Every calls work at each tick of [Options.Schedule], on one of the replicas
// that call it. It declares the job, as [Client.Expect] does, and goes by the
// database's clock.
//
// A tick that no replica could start on time, because all were away or the last run
// went on, starts as soon as one can, up to [Options.CatchUp] late. Only the latest
// does. It also starts what [Client.Retry] and [Client.Trigger] ask for. Unless
// [Options.TTL] is set, running work outlasts an outage of two minutes, or of the
// time between ticks if that is shorter. While replicas have different schedules,
// all follow that of the one that started last.
//
// While the lease is held, a replica queues for Options.Wait, and then asks again what is due.
//
// Faults and the errors of work go to [Options.OnError]. It returns when the server
// refuses in a way that waiting cannot mend, or when ctx ends. Running work then has
// [Options.Drain] to finish before its own context ends.
func (c *Client) Every(ctx context.Context, name string, options Options, work func(context.Context, *Term) error) error {
	if err := checkEvery(name, &options); err != nil {
		return err
	}
	j := &job{client: c, name: name, options: options, work: naming(work)}
	j.options.OnError = options.orLog(ctx, name)
	for {
		pause, err := j.step(ctx)
		switch {
		case ctx.Err() != nil:
			return join(err, whyEnded(ctx))
		case mayMend(err), isMisrouted(err) && j.schedule != "": // a badly set proxy may be one of many
			j.options.report(err)
			pause = longestBackoff
		case err != nil:
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func checkEvery(name string, o *Options) error {
	if err := checkName(name); err != nil {
		return err
	}
	var err error
	switch {
	case o.Schedule == "":
		err = invalid("schedule", "is required for Every")
	case !o.Tick.IsZero() || o.Triggered || o.Slots != 0 || o.Once || o.Retain != 0 || o.Secret != "":
		err = invalid("schedule", "cannot be combined with Tick, Triggered, Slots, Once, Retain or a Secret in Every")
	default:
		err = cmp.Or(o.check(), o.checkLimits())
	}
	return subject{name, o.Holder}.label(err)
}

// job is one call of Every. The server says what is due, and when to ask again.
type job struct {
	client  *Client
	name    string
	options Options
	work    func(context.Context, *Term) error

	// schedule is ours as the server writes it, once it has answered. followed is the lease's.
	schedule, followed string
}

// attendance is the answer to an attend.
type attendance struct {
	Lease          Lease `json:"lease"`
	Due            *Due  `json:"due"`
	AskAgainMillis int64 `json:"ask_again_in_ms"`
}

// step runs what is due, if anything, and says when to ask again.
func (j *job) step(ctx context.Context) (pause time.Duration, err error) {
	o := &j.options
	f := ExpectOptions{Schedule: o.Schedule, Timezone: o.Timezone, DefaultTimezone: o.DefaultTimezone}.fields().flag("starting", j.schedule == "")
	if catchUp := cmp.Or(o.CatchUp, o.RetryFor); catchUp != 0 {
		f = f.duration("catch_up", min(max(catchUp, o.Wait, alwaysInTime), longestCatchUp))
	}
	var got attendance
	accept := into(&got, func(a *attendance) bool { return a.Lease.is(j.name) && a.AskAgainMillis > 0 })
	if err := j.client.retrier().callOn(ctx, j.name, post(leasePath(j.name)+"/attend", f, accept)); err != nil {
		return 0, err
	}
	j.schedule = cmp.Or(j.schedule, got.Lease.Schedule)
	if theirs := got.Lease.Schedule; theirs != j.schedule && theirs != j.followed {
		o.report(subject{j.name, o.Holder}.label(fmt.Errorf("following the schedule %q, which a newer replica has declared", theirs)))
	}
	if j.followed = got.Lease.Schedule; got.Due == nil {
		return time.Duration(got.AskAgainMillis) * time.Millisecond, nil
	}
	// The rest lets a replica that stands by take the next attempt.
	return shortestRest, j.run(ctx, got.Due)
}

// run sees one attempt through. Its error says why that could not be asked for.
func (j *job) run(ctx context.Context, due *Due) error {
	o := j.options
	o.Schedule, o.Timezone, o.DefaultTimezone, o.Tick, o.Triggered = "", "", "", due.Tick, due.Triggered
	// An outage is outlasted by asking anew what is due.
	o.RetryFor, o.AwaitAttempt = 0, true
	if o.TTL == 0 {
		o.TTL, o.RenewEvery = time.Duration(due.TTLMillis)*time.Millisecond, cmp.Or(o.RenewEvery, renewAt(defaultTTL))
	}
	o.OnError = func(err error) {
		if !errors.Is(err, ErrHeld) { // standing by is no fault
			j.options.report(err)
		}
	}
	term, err := j.client.begin(ctx, j.name, o)
	if errors.Is(err, ErrHeld) || errors.Is(err, ErrTickTaken) {
		return nil
	} else if err != nil {
		return err
	}
	working, stop := outlasting(ctx, cmp.Or(o.Drain, defaultDrain))
	defer stop()
	if _, err = term.run(working, j.work); err == nil || ctx.Err() != nil {
		return err
	}
	j.options.report(err)
	return nil
}

// outlasting returns a context that ends a while after its parent, with the same cause.
func outlasting(parent context.Context, while time.Duration) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	unwatch := context.AfterFunc(parent, func() {
		_ = sleep(ctx, while) // it ends early only once the work has returned
		cancel(context.Cause(parent))
	})
	return ctx, func() {
		unwatch()
		cancel(nil)
	}
}
