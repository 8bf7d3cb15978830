package leasesvc

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// MaxOutput is how many bytes of a term's output the server keeps.
const MaxOutput = 16 << 10

// ExpectOptions declare what should happen to a lease. Set one of Schedule,
// Held and None.
type ExpectOptions struct {
	// Schedule is a cron schedule, and a term must succeed for each of its
	// ticks. Its zone is chosen as in [Options].
	Schedule        string
	Timezone        string
	DefaultTimezone string
	// Held says that the lease must always have a holder.
	Held bool
	// None drops the schedule and the expectation. With Group, it does so only
	// if that group declared them.
	None bool

	// Late is how late the lease may be before it is overdue, by default 2m.
	Late time.Duration
	// Failures is how many failures in a row raise an alert, by default 1.
	Failures int
	// Group is a label for whoever declares the job, such as one crontab.
	Group string
}

// Expect declares a job, or a lease that must always be held, so that it shows
// as overdue even if it never starts. Repeating it changes nothing.
func (c *Client) Expect(ctx context.Context, name string, options ExpectOptions) (Lease, error) {
	return c.change(ctx, name, "expect", options.fields())
}

func (o ExpectOptions) fields() fields {
	return fields{}.
		text("schedule", o.Schedule).
		text("timezone", o.Timezone).
		text("default_timezone", o.DefaultTimezone).
		flag("held", o.Held).
		flag("none", o.None).
		duration("late", o.Late).
		number("failures", int64(o.Failures)).
		text("group", o.Group)
}

// PauseOptions are the optional inputs of [Client.Pause].
type PauseOptions struct {
	// For is how long the pause lasts. By default it lasts until [Client.Resume].
	For time.Duration
	// Reason is shown to whoever is refused.
	Reason string
}

// Pause keeps any term from beginning. A running one goes on. It needs an admin key.
func (c *Client) Pause(ctx context.Context, name string, options PauseOptions) (Lease, error) {
	return c.change(ctx, name, "pause", fields{}.duration("for", options.For).text("reason", options.Reason))
}

// Resume ends a pause. It needs an admin key.
func (c *Client) Resume(ctx context.Context, name string) (Lease, error) {
	return c.change(ctx, name, "resume", nil)
}

// Retry gives the latest tick one more attempt, if it failed, was revoked or was
// missed. The epoch is the lease's latest, so that repeating the call adds no
// second attempt. It needs an admin key. A refusal is an [*Error] with the code
// "conflict" and the reason succeeded, running, stale or no_tick.
func (c *Client) Retry(ctx context.Context, name string, epoch int64) (Lease, error) {
	return c.change(ctx, name, "retry", fields{{"epoch", strconv.FormatInt(epoch, 10)}})
}

// Trigger has a host under `leasesvc cron run` or [Client.Every] run the job once, with
// no tick, after any run that is under way. The epoch is the lease's latest, so that repeating
// the call adds no second run. It needs an admin key. A refusal is an [*Error] with the code
// "conflict" and the reason no_host or paused.
func (c *Client) Trigger(ctx context.Context, name string, epoch int64) (Lease, error) {
	return c.change(ctx, name, "trigger", fields{{"epoch", strconv.FormatInt(epoch, 10)}})
}

// EndGrace lets terms of a name, and of its slots, begin although the database has
// lost history. It is your word that no forgotten holder is at work. It needs an admin key.
func (c *Client) EndGrace(ctx context.Context, name string) (Lease, error) {
	return c.change(ctx, name, "end-grace", nil)
}

// change posts to a route that replies with the lease.
func (c *Client) change(ctx context.Context, name, route string, f fields) (lease Lease, err error) {
	err = c.retrier().callOn(ctx, name, post(leasePath(name)+"/"+route, f, intoLease(&lease, name)))
	return lease, err
}

// Output is the end of what a term's work printed.
type Output struct {
	Epoch int64  `json:"epoch"`
	Text  string `json:"output"`
	// Truncated says that there was more before Text.
	Truncated bool `json:"truncated"`
}

// SaveOutput keeps the last [MaxOutput] bytes of text with the secret's term,
// even one that has just ended. Set truncated if the text is already only the
// end. Bytes that are not UTF-8 become U+FFFD. It returns [ErrLost] if the
// secret is no current or recent term's.
func (c *Client) SaveOutput(ctx context.Context, name string, secret Secret, text string, truncated bool) error {
	return c.saveOutput(ctx, name, secret, text, truncated, false)
}

func (c *Client) saveOutput(ctx context.Context, name string, secret Secret, text string, truncated, partial bool) error {
	if len(text) > MaxOutput {
		text, truncated = text[len(text)-MaxOutput:], true
		for cut := 1; cut < utf8.UTFMax && !utf8.RuneStart(text[0]); cut++ {
			text = text[1:]
		}
	}
	f := fields{{"secret", string(secret)}, {"output", strings.ToValidUTF8(text, "\ufffd")}}.flag("truncated", truncated).flag("partial", partial)
	return c.retrier().callOn(ctx, name, post(leasePath(name)+"/output", f, noContent))
}

// SaveOutput is [Client.SaveOutput] for this term. It also works once the work
// has returned, which is the time to call it if the release must not wait. A call
// from within the work counts only if it arrives before the release, so it cannot undo a later one.
func (t *Term) SaveOutput(ctx context.Context, text string, truncated bool) error {
	k := t.client.keeper
	k.mu.Lock()
	working := !t.ended
	k.mu.Unlock()
	return t.client.saveOutput(ctx, t.lease.Name, t.secret(), text, truncated, working)
}

// Output reads what was saved for the term with this epoch, or for 0, the latest
// that was saved. It returns [ErrNotFound] if none is kept. A read key may not.
func (c *Client) Output(ctx context.Context, name string, epoch int64) (output Output, err error) {
	accept := into(&output, func(o *Output) bool { return o.Epoch > 0 })
	err = c.retrier().callOn(ctx, name, get(leasePath(name)+"/output", fields{}.number("epoch", epoch), accept))
	return output, err
}

// Sweep sends the alerts that are due, for platforms that give a server no
// time between requests.
func (c *Client) Sweep(ctx context.Context) error {
	return c.retrier().call(ctx, post("/sweep", nil, noContent))
}

func noContent(r *reply) bool { return r.status == http.StatusNoContent }
