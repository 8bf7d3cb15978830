package simulation

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/lease"
)

// answer is a lease, a grant or a problem.
type answer struct {
	Name       string `json:"name"`
	Checkpoint string `json:"checkpoint"`
	Candidates []struct {
		Holder string `json:"holder"`
	} `json:"candidates"`
	Epoch       int64          `json:"epoch"`
	State       leasesvc.State `json:"state"`
	Holder      string         `json:"holder"`
	Secret      string         `json:"secret"`
	TTLMillis   int64          `json:"ttl_ms"`
	ExpiresAt   time.Time      `json:"expires_at"`
	Tick        time.Time      `json:"tick"`
	Unconfirmed bool           `json:"unconfirmed"`
	Reason      string         `json:"reason"`
	Status      int            `json:"status"`
	Code        string         `json:"code"`
}

// answered judges a reply as it leaves the handler.
func (c *checker) answered(asked []*request, reply *httptest.ResponseRecorder) {
	if len(asked) == 0 {
		return
	}
	var body struct {
		answer
		Results []answer `json:"results"`
	}
	if err := json.Unmarshal(reply.Body.Bytes(), &body); err != nil && reply.Code != http.StatusNoContent {
		c.fail(g7, "a reply is not JSON: %v", err)
	}
	granted := map[*attempt]bool{}
	for i, r := range asked {
		a := body.answer
		if r.gathered && reply.Code == http.StatusOK {
			a = body.Results[i]
		}
		if a.Status == 0 {
			a.Status = reply.Code
		}
		c.note("%s: answers %s %s %.6s: %d %s %s, epoch %d", r.server.name, r.route, r.book.name, r.secret, a.Status, a.Code, a.Reason, a.Epoch)
		r.faulted, r.timedOut = a.Status == http.StatusServiceUnavailable, time.Since(r.at) >= lease.AnswerLimit
		if a.Code != "unavailable" {
			r.book.undecided = slices.DeleteFunc(r.book.undecided, func(other *request) bool { return other == r })
		}
		// A batch's entries for one name apply in order.
		if granted[r.attempt] && a.Reason == "unknown" && c.restoredAt.Before(r.at) {
			c.fail(g4, "%s %s was decided before the acquire ahead of it in its batch", r.route, r.book.name)
		}
		granted[r.attempt] = granted[r.attempt] || r.route == "acquire" && a.Code == ""
		c.checkService(r, a)
		if a.Code == "" {
			c.checkSuccess(r, a)
		} else {
			c.checkRefusal(r, a)
		}
	}
}

// checkSuccess requires that the answer was true at some time during the request,
// and for a write, that this server committed something in that time.
func (c *checker) checkSuccess(r *request, a answer) {
	b, arrival, now := r.book, c.w.clockAt(r.at), c.w.clock()
	if strings.HasPrefix(a.Name, b.name+slotInfix) {
		b = c.book(a.Name)
	}
	committed := b.wrote(r, func(w write) bool { return w.withdrawn == nil })
	withdrawn := r.attempt != nil && r.book.wrote(r, func(w write) bool { return w.withdrawn == r.attempt })
	var fits func(state) bool
	switch r.route {
	case "acquire", "renew":
		fits = func(s state) bool {
			return s.open && s.term().epoch == a.Epoch && s.term().attempt == b.attempts[proofOf(a.Secret)] &&
				s.checkpoint == a.Checkpoint && (r.checkpoint == "" || r.checkpoint == a.Checkpoint)
		}
		if r.route == "acquire" && a.Checkpoint != "" {
			c.counts[checkpointInherited]++
		}
		c.checkPromise(r, a)
	case "release":
		committed = committed || withdrawn
		fits = func(s state) bool {
			return withdrawn || slices.ContainsFunc(s.past, func(t *term) bool {
				return t.attempt == r.attempt && (t.released || t.forced) && (!s.open || t != s.term())
			})
		}
	case "revoke":
		fits = func(s state) bool { return s.term().epoch == r.epoch && (!s.open || s.revoked && !r.force) }
		// The write that forces a term's end may also begin the next.
		if r.to != "" && !r.overridden && !b.sometime(r.at, func(s state) bool {
			return slices.Contains(r.mayMean, s.successor.attempt) || s.term().epoch > r.epoch && slices.Contains(r.mayMean, s.term().attempt)
		}) {
			c.fail(handingOver, "revoke %s got 200, and it was never kept for %s", b.name, r.to)
		}
	case "pause":
		fits = func(s state) bool { return s.pausedAt(arrival) }
	case "resume":
		fits = func(s state) bool { return s.pausedUntil.IsZero() }
	case "retry":
		// The write that reopens the tick may also start it.
		fits = func(s state) bool {
			return s.term().epoch == r.epoch && !s.open && !s.refuses(s.tick) || s.term().epoch > r.epoch && !s.since.Before(r.at)
		}
	case "DELETE":
		fits = func(s state) bool { return !s.open }
	default:
		committed = true
		fits = func(s state) bool {
			if r.holder != "" && (s.term().request.holder != r.holder || s.revoked || !s.term().confirmed) {
				return false
			}
			if a.State == leasesvc.StateFree {
				return s.term().epoch == a.Epoch && !s.liveAt(now) && r.route != "check"
			}
			// A write can revoke a term and end it, with a read in between.
			return s.term().epoch == a.Epoch && (s.mayBeLiveAt(arrival) && s.revoked == (a.State == leasesvc.StateRevoked) ||
				!s.open && a.State == leasesvc.StateRevoked && !s.since.Before(r.at))
		}
	}
	if !committed {
		c.fail(g3, "%s %s got %d, and its server committed nothing", r.route, b.name, a.Status)
	} else if !b.sometime(r.at, fits) {
		c.fail(g3, "%s %s got %d with epoch %d %s, which the database never said", r.route, b.name, a.Status, a.Epoch, a.State)
	}
}

// checkPromise requires that a grant's whole TTL, or its confirm_within, is
// committed, counted from no earlier than the request's arrival.
func (c *checker) checkPromise(r *request, a answer) {
	t := r.book.attempt(proofOf(a.Secret)).term
	if t == nil || t.epoch != a.Epoch {
		return
	}
	if t.told = true; t.handedBack {
		c.fail(g1, "%s epoch %d is granted, though its server has handed it back", r.book.name, t.epoch)
	}
	if t.released || t.forced {
		return
	}
	lasts := time.Duration(a.TTLMillis) * time.Millisecond
	if a.Unconfirmed {
		lasts = r.confirmWithin
	}
	if a.Unconfirmed && lasts == 0 || !a.Unconfirmed && !t.confirmed {
		c.fail(confirming, "%s %s says that epoch %d has unconfirmed=%t", r.route, r.book.name, t.epoch, a.Unconfirmed)
	}
	owed := latest(a.ExpiresAt.Add(c.w.setBackAt(r.at)), c.w.clockAt(r.at).Add(lasts))
	if t.promised.Before(owed) {
		c.fail(g3, "%s %s promises %v more than is committed", r.route, r.book.name, owed.Sub(t.promised))
	}
}
