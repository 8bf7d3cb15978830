// Package leasesvc is the Go client of leasesvc: leader election, locks and
// once-per-tick jobs over HTTP. It needs only the standard library.
//
// [Client.Do] runs work under a lease. [Once] does a thing once, and gives every
// caller its value. [Client.Campaign] waits to lead, and stands again after a
// loss. [Client.Observe] follows whoever leads.
// [Client.Every] runs a scheduled job on one replica, and [Client.Share] divides
// shards among replicas.
// Beneath them is a plain method for most routes of the API.
//
// # What is not promised
//
// The client can only ask work to stop, by ending its context. Work that
// ignores the context, a paused process, or a write already on its way can
// outlive the lease. Where that matters, send [Term.Epoch] with each write and
// have the resource refuse an epoch lower than the highest it has seen.
//
// # Timing
//
// A term's age is counted from when its last successful request was sent,
// which is before the database started counting. It is read from the monotonic
// and the wall clock, and the greater counts, because the first stands still
// while a machine is suspended.
//
//	1/6 of the TTL    renew; send another if that fails or is slow
//	2/3 of the TTL    end the work's context, with a cause that is ErrLost
//	19/20 of the TTL  the hard deadline: the work must have stopped
//
// Slow is not dead. A try stays open for as long as a live server may be working
// on it, so a holder keeps its term while each database write takes at most a
// fifth of the TTL. A server that stops answering /healthz is left within 3 s.
// The file timing.go holds every duration, with its reason.
package leasesvc
