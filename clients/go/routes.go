package leasesvc

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"
	"unicode/utf8"
)

// checkName refuses the names that would change a request's route, or be
// altered on the way. The server judges the rest.
func checkName(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > 200 || !utf8.ValidString(name) {
		return subject{lease: name}.label(invalid("name", `must be 1 to 200 bytes of printable UTF-8, and not "." or ".."`))
	}
	return nil
}

func leasePath(name string) string { return "/leases/" + url.PathEscape(name) }

func get(path string, f fields, accept func(*reply) bool) *request {
	if len(f) > 0 {
		path += "?" + f.form()
	}
	return &request{method: http.MethodGet, path: path, accept: accept}
}

func post(path string, f fields, accept func(*reply) bool) *request {
	return &request{method: http.MethodPost, path: path, contentType: formType, fields: f, accept: accept}
}

func intoLease(out *Lease, name string) func(*reply) bool {
	return into(out, func(l *Lease) bool { return l.is(name) })
}

func releaseRequest(out *Lease, name string, secret Secret, result Result) *request {
	f := fields{{"secret", string(secret)}}.
		text("note", result.Note).
		flag("unstarted", result.Unstarted).
		replacement("checkpoint", result.Checkpoint).
		replacement("result", result.Value)
	// A revoked term counts as a success only if it states its 0.
	if result.ExitCode != 0 || !result.Unstarted && !result.NoExitCode {
		f = f.text("exit_code", strconv.Itoa(result.ExitCode))
	}
	return operation(opRelease, name, f, func(g *Grant) bool {
		if !g.is(name) && !g.isSlotOf(name) {
			return false
		}
		*out = g.Lease
		return true
	})
}

// Release ends the secret's term, or withdraws its candidate from the queue.
// Repeating it is harmless. It returns [ErrLost] if the term had ended otherwise.
// Given a name that has slots, it frees whichever slot the secret holds.
func (c *Client) Release(ctx context.Context, name string, secret Secret, result Result) (lease Lease, err error) {
	err = c.retrier().callOn(ctx, name, releaseRequest(&lease, name, secret, result))
	return lease, err
}

// RevokeOptions are the optional inputs of [Client.Revoke].
type RevokeOptions struct {
	// Reason is shown to the holder and kept in the history.
	Reason string
	// Force ends the term at once. Its work may then overlap the next holder's.
	Force bool
	// To hands the next term to the one live candidate with this holder, past the
	// queue. If there is not exactly one, nothing is revoked, and the error is an
	// [*Error] with the code "conflict".
	To string
}

// Revoke stops the term with this epoch from being renewed. It needs an admin
// key, and returns [ErrLost] if the term is already over.
func (c *Client) Revoke(ctx context.Context, name string, epoch int64, options RevokeOptions) (lease Lease, err error) {
	f := fields{}.number("epoch", epoch).text("reason", options.Reason).flag("force", options.Force).text("to", options.To)
	r := c.retrier()
	err = r.callOn(ctx, name, post(leasePath(name)+"/revoke", f, intoLease(&lease, name)))
	if problem := problemOf(err); r.tries > 1 && problem.Reason == outcomeRevoked && problem.Lease != nil {
		return *problem.Lease, nil // an earlier try did it, and its reply was lost
	}
	return lease, err
}

// Get reads a lease and its queue.
func (c *Client) Get(ctx context.Context, name string) (Lease, error) {
	return c.Watch(ctx, name, "", 0)
}

// Watch reads a lease as soon as its cursor differs from the given one, or
// when the wait, of at most a minute, is over. With no cursor it waits only
// for the lease to exist. [Client.Observe] calls it in a loop.
func (c *Client) Watch(ctx context.Context, name, cursor string, wait time.Duration) (lease Lease, err error) {
	if err := checkName(name); err != nil {
		return Lease{}, err
	}
	r := c.retrier()
	r.subject.lease = name
	if wait < 0 || wait > longestWatch {
		return Lease{}, r.subject.label(invalid("wait", "must be from 0 to 60s"))
	}
	for answered := false; ; answered = true {
		lease = Lease{}
		err = r.callEach(ctx, func() *request {
			left := waitLeft(wait, r.began, answered && r.tries == 0)
			req := get(leasePath(name), fields{}.text("cursor", cursor).duration("wait", left), intoLease(&lease, name))
			req.wait = left
			return req
		})
		// A long wait takes several requests.
		unchanged := err == nil && lease.Cursor == cursor || errors.Is(err, ErrNotFound)
		if !unchanged || r.answered == nil || time.Since(r.began) >= wait || time.Since(r.answered.sent.mono) < firstWait {
			return lease, err
		}
	}
}

// waitLeft is the part of a wait that the next request asks for. It never
// falls to zero, which would change the meaning of the other fields. It is
// long only if the last try was answered: see firstWait.
func waitLeft(wait time.Duration, began time.Time, long bool) time.Duration {
	if wait == 0 {
		return 0
	}
	left := min(max(wait-time.Since(began), time.Millisecond), longestWait)
	if !long {
		left = min(left, firstWait)
	}
	return (left + time.Millisecond - 1).Truncate(time.Millisecond)
}

// Check returns the lease while the term with this epoch lasts unrevoked, and
// [ErrLost] after that.
func (c *Client) Check(ctx context.Context, name string, epoch int64) (lease Lease, err error) {
	accept := into(&lease, func(l *Lease) bool { return l.is(name) && l.State == StateHeld && l.Epoch == epoch })
	err = c.retrier().callOn(ctx, name, get(leasePath(name)+"/check", fields{{"epoch", strconv.FormatInt(epoch, 10)}}, accept))
	return lease, err
}

// CheckHolder returns the lease while this holder leads, confirmed and
// unrevoked, and otherwise [ErrLost]. Labels prove nothing, so it suits routing
// and not fencing.
func (c *Client) CheckHolder(ctx context.Context, name, holder string) (lease Lease, err error) {
	accept := into(&lease, func(l *Lease) bool { return l.is(name) && l.State == StateHeld && l.Holder == holder })
	err = c.retrier().callOn(ctx, name, get(leasePath(name)+"/check", fields{{"holder", holder}}, accept))
	return lease, err
}

// History returns up to limit ended terms, newest first. A limit of 0 means 100.
func (c *Client) History(ctx context.Context, name string, limit int) ([]EndedTerm, error) {
	type history struct {
		Terms []EndedTerm `json:"terms"`
	}
	var reply history
	accept := into(&reply, func(h *history) bool { return h.Terms != nil })
	err := c.retrier().callOn(ctx, name, get(leasePath(name)+"/history", fields{}.number("limit", int64(limit)), accept))
	return reply.Terms, err
}

// Forget hides a lease and drops its history and schedule; its epoch is kept.
// It needs an admin key, and returns [ErrHeld] unless the lease could be
// acquired now.
func (c *Client) Forget(ctx context.Context, name string) error {
	r := c.retrier()
	err := r.callOn(ctx, name, &request{
		method: http.MethodDelete,
		path:   leasePath(name),
		accept: noContent,
	})
	if r.tries > 1 && errors.Is(err, ErrNotFound) {
		return nil // an earlier try may have done it
	}
	return err
}

// ListOptions select a page of leases. All are optional.
type ListOptions struct {
	Prefix string
	State  State
	// Attention selects the leases that show [Lease.Trouble].
	Attention bool
	// Limit is at most 1,000. The default is 100.
	Limit int
	// After is the Next of the page before.
	After string
}

// Page is a run of leases, ordered by name.
type Page struct {
	Leases []Lease `json:"leases"`
	// Next is empty on the last page.
	Next string `json:"next,omitzero"`
	// Clock is the database's clock when the page was read. It is zero if a proxy
	// has dropped the header Lease-Clock.
	Clock time.Time `json:"-"`
}

// List returns one page of the leases that the key may see.
func (c *Client) List(ctx context.Context, options ListOptions) (page Page, err error) {
	f := fields{}.
		text("prefix", options.Prefix).
		text("state", string(options.State)).
		flag("attention", options.Attention).
		number("limit", int64(options.Limit)).
		text("after", options.After)
	accept := withClock(&page.Clock, into(&page, func(p *Page) bool { return p.Leases != nil }))
	err = c.retrier().call(ctx, get("/leases", f, accept))
	return page, err
}
