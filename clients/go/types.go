package leasesvc

import (
	"log/slog"
	"strconv"
	"time"
)

// State says whether a lease has a holder.
type State string

// The states of a lease. A revoked term cannot be renewed, but lasts until its
// holder releases it or it expires.
const (
	StateHeld    State = "held"
	StateRevoked State = "revoked"
	StateFree    State = "free"
)

// Lease is a lease as the server saw it. Its times are the database's. It
// encodes to the same JSON as the API's.
type Lease struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Epoch numbers the running term, or the last one if the lease is free.
	Epoch int64 `json:"epoch"`

	// These describe the running term.
	Holder          string    `json:"holder,omitzero"`
	Value           string    `json:"value,omitzero"`
	Priority        int       `json:"priority,omitzero"`
	TTLMillis       int64     `json:"ttl_ms,omitzero"`
	AcquiredAt      time.Time `json:"acquired_at,omitzero"`
	ExpiresAt       time.Time `json:"expires_at,omitzero"`
	ExpiresInMillis int64     `json:"expires_in_ms,omitzero"`
	Sequence        int64     `json:"sequence,omitzero"`
	RevokeReason    string    `json:"revoke_reason,omitzero"`
	Tick            time.Time `json:"tick,omitzero"`
	Attempt         int       `json:"attempt,omitzero"`
	Attempts        int       `json:"attempts,omitzero"`
	Once            bool      `json:"once,omitzero"`
	// Fingerprint is the name's first, as it was sent. Only a grant has it.
	Fingerprint string `json:"fingerprint,omitzero"`
	Triggered   bool   `json:"triggered,omitzero"`

	// AvailableAt is set while a minimum hold or a lock delay keeps a free
	// lease from being granted.
	AvailableAt time.Time `json:"available_at,omitzero"`

	Schedule      string    `json:"schedule,omitzero"`
	Timezone      string    `json:"timezone,omitzero"`
	NextTick      time.Time `json:"next_tick,omitzero"`
	LastSuccessAt time.Time `json:"last_success_at,omitzero"`
	Overdue       bool      `json:"overdue,omitzero"`
	// MissedTick is the first tick since the last success, or that a run is in the way of, while overdue.
	MissedTick time.Time `json:"missed_tick,omitzero"`
	// RetryTick is the tick that [Client.Retry] has reopened, until it is started.
	RetryTick time.Time `json:"retry_tick,omitzero"`
	// TriggerWaiting says that [Client.Trigger] has asked for a run that has yet to begin.
	TriggerWaiting bool `json:"trigger_waiting,omitzero"`
	// CatchUpMillis is how late a tick may still be started by a host that could not before.
	CatchUpMillis int64 `json:"catch_up_ms,omitzero"`
	// Line is set for a job of `leasesvc cron run`.
	Line *Line `json:"line,omitzero"`

	// Unconfirmed is set until the first renewal of a term that was asked for
	// with [Options.ConfirmWithin].
	Unconfirmed bool `json:"unconfirmed,omitzero"`
	// Paused is set while no term may begin.
	Paused *Pause `json:"paused,omitzero"`
	// Expect is what [Client.Expect] declared, if anything.
	Expect *Expectation `json:"expect,omitzero"`
	// Trouble says why the lease needs attention. It is empty if all is well.
	Trouble Trouble `json:"trouble,omitzero"`
	// CrontabTrouble explains [TroubleCrontab].
	CrontabTrouble string `json:"crontab_trouble,omitzero"`

	// Checkpoint is the text that the latest holder to save one has left.
	Checkpoint string `json:"checkpoint,omitzero"`
	// Done says that a term with [Options.Once] has succeeded.
	Done bool `json:"done,omitzero"`
	// RetainMillis is the [Options.Retain] of the latest grant.
	RetainMillis int64 `json:"retain_ms,omitzero"`
	// Successor is the holder that [RevokeOptions.To] chose for the next term.
	Successor string `json:"successor,omitzero"`
	// Slot is the number of a lease that is a slot, and otherwise nil.
	Slot *int `json:"slot,omitzero"`
	// Slots lists this name's slots that are in use. Only Get, Watch and Observe
	// fill it, and a change in it does not end their wait.
	Slots []Lease `json:"slots,omitzero"`

	// Candidates is the queue, in order. Only Get, Watch and Observe fill it.
	Candidates []Candidate `json:"candidates,omitzero"`
	// Previous is the last term that ended, if any.
	Previous *EndedTerm `json:"previous,omitzero"`
	// Cursor changes with the epoch, the state or the value. See [Client.Watch].
	Cursor string `json:"cursor,omitzero"`
}

// is reports whether a decoded reply really describes the named lease.
func (l *Lease) is(name string) bool { return l.Name == name && l.State != "" }

// isSlotOf reports whether a decoded reply describes one of the name's slots.
func (l *Lease) isSlotOf(name string) bool { return l.Slot != nil && l.is(slotName(name, *l.Slot)) }

const slotInfix = ":slot-"

func slotName(name string, slot int) string { return name + slotInfix + strconv.Itoa(slot) }

// Pause describes a pause that is in force.
type Pause struct {
	// Until is zero if the pause lasts until it is resumed.
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason,omitzero"`
	// Key names the API key that paused the lease.
	Key string `json:"key,omitzero"`
}

// Expectation is what was declared with [ExpectOptions]. Its schedule is the lease's.
type Expectation struct {
	Held       bool   `json:"held,omitzero"`
	LateMillis int64  `json:"late_ms"`
	Failures   int    `json:"failures"`
	Group      string `json:"group,omitzero"`
}

// Line says where a job stands in its crontab. It has no argument, since those may be secrets.
type Line struct {
	Number  int    `json:"number"`
	Program string `json:"program"`
	// Waiting says that the job does not start yet, since the one that it replaces may still run.
	Waiting bool `json:"waiting,omitzero"`
}

// Trouble says why a lease needs attention.
type Trouble string

// The kinds of trouble.
const (
	TroubleFailed  Trouble = "failed"
	TroubleOverdue Trouble = "overdue"
	// TroubleFuture means that a tick or a success is dated in the future, so
	// ticks are skipped until `leasesvc recover` clears it.
	TroubleFuture Trouble = "future"
	// TroubleUnreadable means that the row is damaged. [Client.Forget] repairs it.
	TroubleUnreadable Trouble = "unreadable"
	// TroubleCrontab is shown by a lease named after a [Group], with a final slash.
	TroubleCrontab Trouble = "crontab"
)

// Candidate is a request that waits for a lease.
type Candidate struct {
	Holder   string `json:"holder"`
	Priority int    `json:"priority"`
	// Slots is the [Options.Slots] of a candidate that waits for a slot.
	Slots int `json:"slots,omitzero"`
}

// EndedTerm is one entry of a lease's history.
type EndedTerm struct {
	Epoch      int64     `json:"epoch"`
	Holder     string    `json:"holder"`
	AcquiredAt time.Time `json:"acquired_at,omitzero"`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	// Outcome is released, failed, expired, revoked, preempted or unstarted.
	Outcome  string    `json:"outcome"`
	ExitCode *int      `json:"exit_code,omitzero"`
	Note     string    `json:"note,omitzero"`
	Reason   string    `json:"reason,omitzero"`
	Tick     time.Time `json:"tick,omitzero"`
	Attempt  int       `json:"attempt,omitzero"`
	// Triggered says that [Client.Trigger] asked for the term.
	Triggered bool `json:"triggered,omitzero"`
	// Key and RevokedBy name the API keys that acquired and revoked the term.
	Key       string `json:"key,omitzero"`
	RevokedBy string `json:"revoked_by,omitzero"`
	// Forced says that a revoke ended the term at once.
	Forced bool `json:"forced,omitzero"`
	// Revocations lists the revokes, oldest first, if there was more than one.
	// It is a pointer so that terms can be compared with ==.
	Revocations *[]Revocation `json:"revocations,omitzero"`
}

// Revocation is one revoke of a term.
type Revocation struct {
	Reason string `json:"reason,omitzero"`
	// Key names the API key that revoked the term.
	Key    string `json:"key,omitzero"`
	Forced bool   `json:"forced,omitzero"`
}

// Grant is the answer that starts or extends a term.
type Grant struct {
	Lease
	Secret Secret `json:"secret"`
}

// proves reports whether a decoded reply really grants the lease to the secret.
func (g *Grant) proves(name string, secret Secret) bool {
	return g.Name == name && g.State == StateHeld && g.Secret == secret && g.Epoch > 0 && g.TTLMillis > 0
}

// LogValue keeps the secret from handlers that would encode the grant as JSON.
func (g Grant) LogValue() slog.Value { return slog.AnyValue(g.Lease) }

// Secret is a holder's proof of its term. It prints as a placeholder; convert
// it to a string, or encode it as JSON, to get its text.
type Secret string

const redacted = "[redacted]"

// String hides the secret.
func (Secret) String() string { return redacted }

// GoString hides the secret.
func (Secret) GoString() string { return redacted }

// LogValue hides the secret.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// Result is what a release records about the work. The zero value is a success.
type Result struct {
	// ExitCode is 0 to 255. Only 0 makes a tick succeed.
	ExitCode int
	// Note is up to 1 KiB of text, shown to whoever may read the history.
	Note string
	// Unstarted says that the work never began. It gives the tick's attempt
	// back and lifts the minimum hold.
	Unstarted bool
	// Succeeded, given to [Term.SetResult], says that the work is finished. The
	// release then records a success even if the work's context has ended or it
	// returns an error, provided that the term still lasts. It has no effect
	// beside an ExitCode or Unstarted.
	Succeeded bool
	// NoExitCode, given to [Client.Release], leaves out an ExitCode of 0. A lease
	// that was taken by hand is then let go without counting as a run of its job.
	NoExitCode bool
	// Checkpoint, if not nil, replaces the lease's. An empty one clears it.
	Checkpoint *string
	// Value, if not nil, is up to 16 KiB that later callers of a name with [Options.Once]
	// find in [Error.Result]. Given to [Term.SetResult], it also says that work which returns
	// nil has succeeded for good: the call then returns nil, whatever became of the lease.
	Value *string
}
