package leasesvc

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"
	"unicode"
)

// Options say how to ask for a lease. All are optional.
type Options struct {
	// Holder is a label for people, and grants nothing. The default is the host's
	// name and the process id, or in Acquire the caller's address.
	Holder string
	// TTL is how long the term outlives its last renewal: 1s to 24h, by default
	// 30s. Work that loses its lease has a little over a quarter of it to stop.
	TTL time.Duration
	// RenewEvery shortens the time between renewals, which is a sixth of the TTL, to as
	// little as 1s. Work with a long TTL then outlasts more, and hears of a revoke sooner.
	RenewEvery time.Duration
	// Value is published with the term, for example the holder's address.
	Value string
	// Secret is for Acquire alone, which makes one up if it is empty. It must
	// be new for each attempt: whoever repeats it gets the same term.
	Secret Secret

	// Wait is how long to queue for a held lease. It may be any length, or
	// [Forever]. It outlasts outages, and does not limit the work. Campaign
	// and Share always wait for ever.
	Wait time.Duration
	// Priority orders the queue, highest first. Equals go by arrival.
	Priority int
	// Preempt lets a waiting candidate revoke a holder of lower priority, if
	// both set it.
	Preempt bool

	// Schedule is a cron schedule, read in Timezone. The request is for the
	// tick that is current at the call, however long the answer takes. A tick is
	// granted only once.
	Schedule string
	// Timezone is by default the lease's, if that has the same schedule, and
	// otherwise DefaultTimezone.
	Timezone string
	// DefaultTimezone is this host's own zone, by default UTC.
	DefaultTimezone string
	// Tick names the scheduled time outright.
	Tick time.Time
	// Attempts is how often a tick may be started, by default once.
	Attempts int
	// AwaitAttempt stands by, however long it takes, when another holder is
	// running the tick and attempts are left. The wait ends with the next
	// attempt, or with [ErrTickTaken]. OnError hears of the [ErrHeld] that began it.
	AwaitAttempt bool
	// CatchUp is how late Every starts a tick that no replica could start on time:
	// by default RetryFor, or else an hour. A negative one turns that off.
	CatchUp time.Duration
	// Drain is how long Every lets running work go on after its context has ended. The
	// default of 20s fits Kubernetes' time to stop. It may be [Forever], or negative for none.
	Drain time.Duration
	// Triggered asks for the run that [Client.Trigger] has called for, in place of a
	// tick. The answer is [ErrTickTaken] if none waits.
	Triggered bool
	// Line is the [CrontabJob.Digest] of the job that is to run. The answer is
	// [ErrTickTaken] unless the group's current crontab has that line.
	Line string

	// Slots allows this many holders at once, at most 256. The grant is for the
	// lowest free one of the leases NAME:slot-0 and up, and bears that name. Each
	// slot has its own epochs, so fence on the slot's name. It cannot be combined
	// with a tick, Once or Preempt.
	Slots int
	// Once grants the name until one term succeeds, and answers [ErrDone] after
	// that. It cannot be combined with a tick.
	Once bool
	// Fingerprint is the request's content, of any size. If the name was first used
	// with another, the answer is an [*Error] with the code "conflict". It needs Once.
	Fingerprint string
	// Retain deletes the lease, with its checkpoint and its record of being done,
	// once it has been free for this long: 5s to 365 days. The default is 7 days
	// with Once, and otherwise for ever. It cannot be combined with a tick.
	Retain time.Duration

	// ConfirmWithin makes a grant lapse this soon (1s to the TTL) unless it is
	// renewed, so that one which nobody heard costs neither a term nor an attempt.
	// Calls that run work choose it with a tick or a wait of over 5s. After
	// Acquire, the caller must renew before it starts work.
	ConfirmWithin time.Duration
	// RetryFor replaces [Config.RetryFor] while the lease is asked for. It does
	// not limit the work. An outage is also outlasted for as long as Wait lasts.
	RetryFor time.Duration

	// MinHold keeps others out for this long from the start of the term, even
	// if it is released sooner.
	MinHold time.Duration
	// LockDelay keeps others out for this long if the term expires.
	LockDelay time.Duration

	// OnError hears of the errors that a call goes on after, instead of returning
	// them. It should return quickly. It runs on the caller's goroutine, or in
	// Share on several, one at a time. If it is nil, Once, Campaign, Every and Share
	// log warnings with the default slog logger.
	OnError func(error)
}

func (o *Options) ttl() time.Duration { return cmp.Or(o.TTL, defaultTTL) }

func (o *Options) hasTick() bool { return o.Schedule != "" || !o.Tick.IsZero() || o.Triggered }

// check refuses what the client itself acts on. The server judges the rest.
func (o *Options) check() error {
	switch {
	case o.Wait < 0:
		return invalid("wait", "is negative")
	case o.RetryFor < 0:
		return invalid("RetryFor", "is negative")
	case o.RenewEvery != 0 && o.RenewEvery < shortestTTL:
		return invalid("RenewEvery", "must be at least 1s")
	case o.ConfirmWithin != 0 && (o.ConfirmWithin < shortestTTL || o.ConfirmWithin > o.ttl()):
		return invalid("confirm_within", "must be from 1s to the TTL")
	}
	return nil
}

// checkLimits refuses now what the server would refuse only when it is asked for
// the lease, which for a job may be at three in the morning.
func (o *Options) checkLimits() error {
	const day = 24 * time.Hour
	unprintable := func(r rune) bool {
		return !unicode.IsPrint(r) && !unicode.In(r, unicode.Join_Control, unicode.Other_Grapheme_Extend) || r == unicode.ReplacementChar
	}
	switch {
	case len(o.Holder) > 200 || strings.ContainsFunc(o.Holder, unprintable) || strings.TrimSpace(o.Holder) != o.Holder:
		return invalid("holder", "must be at most 200 bytes of printable UTF-8, with no space at either end")
	case o.ttl() < shortestTTL || o.ttl() > day:
		return invalid("ttl", "must be 1s to 24h")
	case o.Attempts < 0 || o.Attempts > 100:
		return invalid("attempts", "must be from 1 to 100")
	case max(o.Priority, -o.Priority) > 1_000_000:
		return invalid("priority", "must be from -1000000 to 1000000")
	case o.Preempt && o.Wait == 0:
		return invalid("preempt", "means nothing without wait")
	case o.MinHold < 0 || o.MinHold > day:
		return invalid("min_hold", "must be 0 to 24h")
	case o.LockDelay < 0 || o.LockDelay > day:
		return invalid("lock_delay", "must be 0 to 24h")
	}
	return checkText("value", &o.Value)
}

func (o *Options) report(err error) {
	if o.OnError != nil {
		o.OnError(err)
	}
}

// orLog is OnError for the calls that go on after an error, and so must not hide it.
func (o *Options) orLog(ctx context.Context, name string) func(error) {
	if o.OnError != nil {
		return o.OnError
	}
	return func(err error) {
		slog.WarnContext(ctx, "leasesvc: going on after an error", "lease", name, "error", err)
	}
}
