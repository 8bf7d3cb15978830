package httpapi

import (
	"github.com/leasesvc/leasesvc/internal/server/quota"
	"github.com/leasesvc/leasesvc/lease"
)

// room counts what the requests in progress use, by key.
type room struct {
	limits                   lease.Limits
	pending, urgent, waiters quota.Pool
	// The bytes of large requests and replies. The second pool is kept for renewals.
	bytes, vitalBytes quota.Pool
}

// holds is one request's part of the room.
type holds struct {
	pending, urgent, waiter, bytes, vitalBytes quota.Hold
}

func (r *room) holdsFor(party quota.Party) holds {
	return holds{r.pending.Hold(party), r.urgent.Hold(party), r.waiters.Hold(party), r.bytes.Hold(party), r.vitalBytes.Hold(party)}
}

// releaseWork gives back all but a waiter's place. A wait has no use for the rest.
func (h *holds) releaseWork() {
	h.pending.Release()
	h.urgent.Release()
	h.bytes.Release()
	h.vitalBytes.Release()
}

func (h *holds) release() {
	h.releaseWork()
	h.waiter.Release()
}

var errOverQuota = unavailable("overloaded", "This key, or others for the same names, already has as much in progress as this server allows it. "+
	"The rest is kept for other keys. Try again shortly, with the same secret.")

// enter finds room for the request of a caller whose key is known.
func (x *exchange) enter() error {
	party := x.key.Party(x.name)
	x.holds = x.room.holdsFor(party)
	if !x.conn.Claim(party, x.vital) || !x.addCall(x.vital) {
		x.w.Header().Set("Connection", "close")
		return errOverQuota
	}
	if party.Confined() {
		x.r = x.r.WithContext(lease.WithAccounts(x.r.Context(), party.Accounts()))
	}
	return nil
}

// addCall counts one more call to the service, if the key has room for it.
func (x *exchange) addCall(urgent bool) bool {
	if urgent {
		return x.holds.urgent.Grow(1, x.room.limits.Urgent)
	}
	return x.holds.pending.Grow(1, x.room.limits.Pending)
}

// beginWait makes the request a waiter, if the key has room for one more.
func (x *exchange) beginWait() error {
	if !x.holds.waiter.Grow(1, x.room.limits.Waiters) {
		return errOverQuota
	}
	x.waits = true
	x.holds.releaseWork()
	x.conn.Waits()
	return nil
}
