// Package lease is the heart of the server: it applies the pure rules of
// package rules to a [Store]. Programs that only use leases want clients/go.
//
// # Terms
//
// A lease is a name with one row. A term is one holder's unbroken time with it.
// The holder proves itself with a secret, and the term's number, its epoch, is
// higher than that of every term before it.
//
//	                     +---------- an open term -----------+
//	     acquire with    |                                   |
//	  +- confirm_within ---> UNCONFIRMED --+                 |
//	  |                  |       | renew   | revoke or       |
//	  |                  |       v         | preempt         |
//	FREE --- acquire ------>   HELD -------+-----> REVOKED   |
//	  ^                  |     |  ^ renew                    |
//	  |                  |     +--+                          |
//	  |                  +-----------------+-----------------+
//	  +-- release, expiry or forced revoke +
//
// An unconfirmed term has a near expiry. If it lapses, it counts as unstarted.
// A revoked term cannot be renewed, but lasts until it is released or expires,
// so its work never overlaps the next. Expiry is only a comparison with the
// database's clock, and is written down by the next request that commits.
//
// An acquire gets the first of these answers that applies:
//
//	its secret is the open term's     that term again, extended; lost if revoked;
//	                                  held if it names another holder
//	its secret is a recent term's     lost
//	its fingerprint is not the first's conflict
//	a term with once has succeeded    done, or held for a request without once
//	the lease is paused               held, or tick_taken for a tick
//	its tick is far in the future     invalid
//	its tick is old, done or used up  tick_taken
//	history was lost a moment ago     recovering
//	a term is open, in any state      held; a candidate may preempt it
//	min_hold or lock_delay runs       held
//	its name or its slots are held    held
//	a forgotten term may still run    recovering
//	it waited, and has lost its place unavailable
//	a candidate is ahead of it        held
//	otherwise                         a new term, with the next epoch
//
// # Ticks
//
// A tick is one scheduled instant. The row keeps the newest tick that was
// granted, with the attempts that it has used and may use. A grant uses one, and
// an unstarted term gives it back. A success or a revoke closes the tick, and an
// admin's retry reopens one that did not succeed. Older ticks never run.
//
// # The queue
//
// An acquire with a wait that is told held or recovering becomes a candidate.
// Candidates are stored apart from the row, by priority and then by arrival, and
// a free lease is reserved for the first. Only a higher priority passes it. Each
// server keeps its candidates alive with a heartbeat; without one they lapse in
// under 3 s. A waiting request is woken when its answer may have changed, and
// then simply asks again.
//
// A revoke may name a successor, which then counts as first for one grant. A
// request for one of a name's slots waits in the name's queue, and gets the lowest
// free slot that nobody ahead of it can use. Each slot is a lease, and is never
// held together with its name.
//
// # Rounds
//
// A round, in round.go, reads some rows with the database's clock, decides every
// request for them, and swaps the changed rows in one transaction. A row lands only
// if its version is still the one that was read, the decision is under a second
// old, a term that was taken as live still is, and no candidate comes first.
// Otherwise all of its requests are decided again. Nobody is answered before that
// commit, unless nothing was written.
//
// That is why two callers cannot both win. On one server, the second is decided
// after the first, on the same draft. On two, both may read the lease as free, but
// every write raises the version, so only one of their swaps lands.
//
// A plain renewal, which brings no new value, checkpoint or TTL, needs no
// decision. It is one UPDATE of a live term with that secret, and raises the
// version too. If it finds none, the request takes the ordinary round.
//
// # Lost history
//
// After a failover or a restore, the database may have forgotten grants whose
// holders are still at work. The first server to notice starts a new era: later
// epochs are above a floor that is taken from the clock, and no term begins
// during a grace in which the forgotten ones run out. Each name's grace follows
// its own TTLs. Known terms go on. A restart of the database may have been from a
// copy, so that raises the floor too.
//
// A row is deleted only when its retain has run out. The era then keeps the
// highest epoch and version that were deleted, and new rows start above both.
//
// # Guarantees
//
//   - G1: by the database's clock, a lease's terms never overlap.
//   - G2: epochs only rise.
//   - G3: every successful write follows its own durable commit.
//   - G4: a repeated request neither ends another's term nor starts a second.
//   - G5: a tick starts at most as often as its attempts and retries allow, and
//     never after it has succeeded.
//   - G7: a [Refusal] states a fact; a fault is [ErrUnavailable].
//   - G8: no server holds anything that another one needs.
//
// G6, that the holder stops first, is the client's part. None of them stops a
// frozen holder from acting late: that takes fencing with the epoch.
package lease
