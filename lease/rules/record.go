package rules

import (
	"crypto/sha256"
	"time"
)

// Outcome says how a term ended.
type Outcome string

// The ways in which a term ends, and Unknown for a secret that names no term.
const (
	Released  Outcome = "released"
	Failed    Outcome = "failed"
	Expired   Outcome = "expired"
	Revoked   Outcome = "revoked"
	Preempted Outcome = "preempted"
	Unstarted Outcome = "unstarted"
	Unknown   Outcome = "unknown"
)

// NoExitCode is the ExitCode of a term whose holder gave none and whose end was
// no success.
const NoExitCode = -1

const (
	// HistoryKept is how many ended terms a store keeps for each lease.
	HistoryKept = 100
	// spentKept is how many ended terms' secrets are recognised (G4).
	spentKept = 16
)

// Record is a lease's stored row. It is never changed once it is shared.
type Record struct {
	Name    string
	Version int64 // 0 while the lease has no row
	Epoch   int64
	Hidden  bool

	// Holder is empty unless a term is open. An open term may have expired.
	Holder     string
	AcquiredAt time.Time
	ExpiresAt  time.Time
	WrittenAt  time.Time

	// The rest is stored as one value: see codec.go.
	Term          Term
	Previous      *Ended
	AvailableAt   time.Time // min_hold or lock_delay, once the term has ended
	LastSuccessAt time.Time
	Schedule      string
	Timezone      string
	Expectation   *Expectation
	Paused        *Paused
	Checkpoint    string // it outlives the term that wrote it
	Handover      *Handover
	Retain        time.Duration // of the latest grant; 0 for ever
	Line          *Line         // of a job that a crontab has, or had
	Fleet         *Fleet        // of a GroupRow
	Done          bool          // a term that was granted with Once has succeeded
	SlotCount     int           // how many slots the latest grant of one was asked among

	PastPauses    []PastPause    // the latest first
	PastSchedules []PastSchedule // the latest first

	ended      int64     // how many terms have ended; it picks the place in the history
	dueAt      time.Time // the first tick since the last success
	retiredIn  int64     // the epoch whose failure an Expect has dismissed, or 0
	lastTick   tickState
	pausedTick time.Time // the latest that fell in a pause which has ended
	attendedAt time.Time // when an Attend last had the lease's schedule
	displaced  string    // the schedule and zone that an Attend last replaced
	trigger    triggerState
	once       onceState
	slotsUsed  int           // one more than the highest slot that was ever granted
	spent      []spentSecret // newest first
	longest    longestSpans
	graceEnded int64 // the Era.Recovery whose grace an admin has ended

	// unreadable is why only the columns above could be read.
	unreadable error
}

// Term is what a lease knows about its open term.
type Term struct {
	TTL      time.Duration
	Value    string
	Priority int
	Key      string
	Tick     time.Time
	Attempt  int
	// Triggered says that the term is the run that a Trigger asked for.
	Triggered bool
	Sequence  int64 // the highest that a renewal has carried

	Revocation   Outcome // Revoked, Preempted or empty
	RevokeReason string
	RevokedBy    string

	proof       Proof
	preemptible bool
	minHold     time.Duration
	lockDelay   time.Duration
	unconfirmed bool // it was granted with ConfirmWithin, and has not been renewed
	once        bool
	revocations revocations

	ttlAmended, valueAmended bool // a renewal has replaced the grant's
}

// Unconfirmed reports whether the term still waits for its first renewal.
func (t Term) Unconfirmed() bool { return t.unconfirmed }

// Ended is a term that is over.
type Ended struct {
	Epoch      int64
	Holder     string
	AcquiredAt time.Time
	EndedAt    time.Time
	Outcome    Outcome
	ExitCode   int
	Note       string
	Reason     string
	Tick       time.Time
	Attempt    int
	Triggered  bool
	Key        string
	RevokedBy  string

	revocations revocations
}

// Failure reports whether the term was a job that went wrong: it said so, its
// command could not start, or its host fell silent in mid-run.
func (e *Ended) Failure() bool {
	return e.Outcome == Failed || e.Outcome == Unstarted && e.ExitCode > 0 || e.Outcome == Expired && (!e.Tick.IsZero() || e.Triggered)
}

// Proof is a secret's hash. Secrets themselves are never stored.
type Proof [16]byte

// ProofOf hashes a secret.
func ProofOf(secret string) Proof {
	sum := sha256.Sum256([]byte(secret))
	return Proof(sum[:len(Proof{})])
}

func (p Proof) half() [8]byte { return [8]byte(p[:8]) }

// spentSecret recognises the secret of an ended term. Half a proof is enough,
// because a match grants nothing.
type spentSecret struct {
	half     [8]byte
	epoch    int64
	outcome  Outcome
	released bool
}

func (r *Record) open() bool { return r.Holder != "" }

// lastEndedAt is zero if no term is known to have ended.
func (r *Record) lastEndedAt() time.Time {
	if r.Previous == nil {
		return time.Time{}
	}
	return r.Previous.EndedAt
}

func (r *Record) exists() bool {
	return !r.Hidden && (r.Epoch > 0 || r.Expectation != nil || r.Paused != nil || r.Fleet != nil || r.slotsUsed > 0 || r.unreadable != nil)
}

// heldWith reports whether the open term has this proof and, unless it is 0, this epoch.
func (r *Record) heldWith(p Proof, epoch int64) bool {
	return r.open() && r.Term.proof == p && (epoch == 0 || epoch == r.Epoch)
}

// spentWith is heldWith for the ended terms.
func (r *Record) spentWith(p Proof, epoch int64) (spentSecret, bool) {
	if s, ok := r.findSpent(p); ok && (epoch == 0 || epoch == s.epoch) {
		return s, true
	}
	return spentSecret{outcome: Unknown}, false
}

func (r *Record) findSpent(p Proof) (spentSecret, bool) {
	for _, s := range r.spent {
		if s.half == p.half() {
			return s, true
		}
	}
	return spentSecret{}, false
}

func (r *Record) outcomeOf(epoch int64) Outcome {
	for _, s := range r.spent {
		if s.epoch == epoch {
			return s.outcome
		}
	}
	return Unknown
}
