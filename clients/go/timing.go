package leasesvc

import (
	"math"
	"time"
)

// This file holds every duration that the client chooses. None depends on how
// quick earlier answers were. They follow from one rule: slow is not dead. A server
// that answers /healthz is waited for, and one that does not is left within 3 s (G8).
// An unanswered try stays open while another is sent, and the first answer wins.

// Forever is a wait or a retry limit that never runs out.
const Forever time.Duration = math.MaxInt64

// Requests.
const (
	// answerLimit is how long a try stays open beyond its wait. A server works on
	// a request for up to 25 s, as when its database is waking.
	answerLimit = 27 * time.Second
	// connectLimit bounds connecting, and the TLS handshake. Neither waits for the database.
	connectLimit = 3 * time.Second
	// defaultRetryFor is how long a call outlasts an outage. A refused key is given
	// as long to be replaced, since its file may be in the middle of an update.
	defaultRetryFor = 10 * time.Second
	// longestBackoff stays well under the 3 s for which an absent candidate keeps its place.
	longestBackoff = time.Second
)

// pace says how long a try may go unanswered before another is sent. A dead
// connection, or a frozen server behind a balancer, shows in no other way.
//
// The second try goes to the same server on a new connection, and each later one
// to the next server. On a slow database every try costs its lease a commit, and
// two servers that write one row make each other lose. So a term's renewals also
// stay with one server until that fails them, wherever other calls have moved.
type pace struct{ second, later time.Duration }

const (
	// secondTryAfter keeps a caller's delay under 3 s.
	secondTryAfter = 2500 * time.Millisecond
	// laterTryAfter puts the third try after the slowest write at the default TTL.
	laterTryAfter = 4500 * time.Millisecond
)

// callPace is for any request but a renewal under running work. One silent server
// must not use up a short TTL.
func callPace(ttl time.Duration) pace {
	return pace{min(secondTryAfter, ttl/4), min(laterTryAfter, ttl/4)}
}

// renewalPace sends no second try while writes take TTL/5. If a server hangs, the
// next one has over TTL/10 to answer in before the work is stopped (G9).
func renewalPace(ttl time.Duration) pace { return pace{ttl / 4, ttl / 10} }

// queuedPace is for a renewal that may wait for the commit of an earlier request's
// second try. It allows for both writes, or each second try would cause the next.
func queuedPace(ttl time.Duration) pace { return pace{ttl / 2, ttl / 10} }

// gap is the wait for a try that follows this many unanswered ones.
func (p pace) gap(unanswered int) time.Duration {
	if unanswered == 0 {
		return p.second
	}
	return p.later
}

// Batches.
const (
	// longestBatchWait is the most that a call waits for slow requests ahead of it.
	longestBatchWait = 10 * time.Millisecond
	// noBatchMemory is how long calls go alone after a proxy has refused /batch.
	noBatchMemory = time.Minute
)

// Probes of /healthz tell a frozen server from a slow one. The pause and the
// limit together stay under 3 s.
const (
	probeEvery = 900 * time.Millisecond
	probeLimit = 1500 * time.Millisecond
)

// Waiting.
const (
	// longestWait is the most that one request asks for. With the server's 25 s
	// on top, it stays under the 60 s after which proxies give a server up.
	longestWait = 25 * time.Second
	// firstWait is the most that a request asks for until one has been answered.
	// Sent down a dead connection, a long one would not be missed until its end. An
	// answer that comes sooner than this shows that the server did not wait.
	firstWait = time.Second
	// longestWatch is the most that a caller may ask of Watch.
	longestWatch = time.Minute
)

// Starting and ending a term.
const (
	// These are the server's. The shortest TTL is also the shortest confirm_within.
	defaultTTL  = 30 * time.Second
	shortestTTL = time.Second
	// defaultConfirmWithin is what a grant to a dead candidate costs the next one. A
	// wait of no more than this is seldom outlived by its caller, and is not confirmed.
	defaultConfirmWithin = 5 * time.Second
	// handBackLimit bounds a withdrawal, and a release beyond the term's expiry.
	// It has room for two of the slowest writes.
	handBackLimit = 15 * time.Second
	// releaseRetryFor is how long a release outlasts an outage while its term
	// lasts. It covers the outage that a job rides out, or a finished run would count as failed.
	releaseRetryFor = 3 * time.Minute
)

// Holding a term. Each of these is an age, counted from when the term's last
// successful request was sent. When every write takes TTL/5, the age reaches
// 2/5 before an answer, and one renewal can still be lost on the way.

func renewAt(ttl time.Duration) time.Duration    { return ttl / 6 }
func startBy(ttl time.Duration) time.Duration    { return ttl / 3 }
func stopWorkAt(ttl time.Duration) time.Duration { return ttl * 2 / 3 }
func deadlineAt(ttl time.Duration) time.Duration { return ttl * 19 / 20 }

// pacedTTL is the TTL for which renewAt is renewEvery, if that is set and sooner.
func pacedTTL(ttl, renewEvery time.Duration) time.Duration {
	if renewEvery == 0 || renewEvery > renewAt(ttl) {
		return ttl
	}
	return renewEvery * 6
}

// Timers stand still in a suspended machine, so the keeper looks at the wall
// clock every clockCheck, and plans anew when that has run ahead by clockJump.
const (
	clockCheck = 250 * time.Millisecond
	clockJump  = 10 * time.Millisecond
)

// Share and Every.
const (
	// shareLookEvery is how often a member asks what to do, until the server says.
	shareLookEvery = time.Second
	// The pause before work is started again lies between these.
	shortestRest = time.Second
	longestRest  = time.Minute
	// However little Every is to catch up, it starts a tick that is alwaysInTime late.
	alwaysInTime   = 5 * time.Second
	longestCatchUp = 365 * 24 * time.Hour
	// defaultDrain leaves time for a release within the 30 s that Kubernetes gives a pod.
	defaultDrain = 20 * time.Second
)

// eventFlushLimit is how long Close waits for the hook to hear the last events.
const eventFlushLimit = time.Second

// backoff is the pause after a run of failures.
func backoff(failures int) time.Duration {
	limit := min(25*time.Millisecond<<min(failures, 6), longestBackoff)
	return between(limit/2, limit)
}
