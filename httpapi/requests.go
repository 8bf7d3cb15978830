package httpapi

import (
	"cmp"
	"crypto/rand"
	"errors"
	"regexp"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// The fields that each route takes.
var (
	acquireFields = []string{"holder", "ttl", "secret", "value", "wait", "priority", "preempt",
		"schedule", "timezone", "default_timezone", "tick", "asked_ago", "attempts", "min_hold", "lock_delay", "confirm_within", "slots", "once", "retain",
		"triggered", "line", "fingerprint"}
	renewFields   = []string{"secret", "epoch", "ttl", "value", "checkpoint", "sequence"}
	renewalFields = append([]string{"name"}, renewFields...)
	releaseFields = []string{"secret", "epoch", "exit_code", "note", "unstarted", "result", "checkpoint", "sequence"}
	revokeFields  = []string{"epoch", "reason", "force", "to"}
	getFields     = []string{"wait", "cursor"}
	checkFields   = []string{"epoch", "holder"}
	historyFields = []string{"limit"}
	listFields    = []string{"prefix", "state", "limit", "after", "attention"}
)

const defaultLimit = 100

// missingID is the end of a name into which a program has written nothing, or its word for nothing.
var missingID = regexp.MustCompile(`(^|[/:])(|null|NULL|nil|NaN)$|(^|[/:_. -])(undefined|None|<nil>|\[object \w+\]|%!.\(.*\))$`)

// replacement is nil if the field is absent, since an empty one clears what is stored.
func (in *input) replacement(name string) *string {
	if !in.has(name) {
		return nil
	}
	return new(get(in, name, "", parseValue))
}

func (in *input) acquire(name string) rules.Acquire {
	a := rules.Acquire{
		Name:      name,
		Holder:    get(in, "holder", "", parseHolder),
		TTL:       get(in, "ttl", 0, values.TTL),
		Secret:    get(in, "secret", "", values.Secret),
		Value:     in.replacement("value"),
		Wait:      get(in, "wait", 0, parseWait),
		Priority:  get(in, "priority", 0, values.Priority),
		Preempt:   get(in, "preempt", false, values.Bool),
		Tick:      get(in, "tick", time.Time{}, values.Tick),
		AskedAgo:  get(in, "asked_ago", 0, values.UpToAYear),
		Attempts:  get(in, "attempts", 0, values.Attempts),
		MinHold:   get(in, "min_hold", 0, values.Hold),
		LockDelay: get(in, "lock_delay", 0, values.Hold),

		ConfirmWithin: get(in, "confirm_within", 0, values.TTL),
		Slots:         get(in, "slots", 0, parseSlots),
		Once:          get(in, "once", false, values.Bool),
		Fingerprint:   get(in, "fingerprint", "", parseLabel),
		Triggered:     get(in, "triggered", false, values.Bool),
		Line:          get(in, "line", "", parseDigest),
		Retain:        get(in, "retain", 0, parseRetain),
	}
	a.Anonymous, a.Proposed = a.Holder == "", a.Secret != ""
	if !a.Proposed {
		a.Secret = rand.Text()
	}
	a.Schedule, a.Timezone = in.schedule()
	in.meaningless(a.Preempt && a.Wait == 0, "preempt", "wait")
	in.meaningless(a.Attempts != 0 && a.Schedule == nil && a.Tick.IsZero() && !a.Triggered, "attempts", "schedule or tick")
	in.meaningless(a.AskedAgo != 0 && a.Schedule == nil, "asked_ago", "schedule")
	in.meaningless(a.Fingerprint != "" && !a.Once, "fingerprint", "once")
	if a.Once && missingID.MatchString(name) {
		in.fail(invalid("name", "ends as it would if an id were missing, so with once, all such requests would count as one"))
	}
	in.checkCombination(a)
	if a.ConfirmWithin > cmp.Or(a.TTL, rules.DefaultTTL) {
		in.fail(invalid("confirm_within", "must not be longer than the ttl"))
	}
	if a.Schedule != nil {
		a.Tick = a.Tick.Truncate(time.Second) // a scheduler may send the instant at which it woke
	}
	return a
}

func (in *input) checkCombination(a rules.Acquire) {
	ticked := a.Schedule != nil || !a.Tick.IsZero()
	switch {
	case a.Triggered && (ticked || a.Slots > 0 || a.Once || a.Retain > 0):
		in.fail(invalid("triggered", "cannot be combined with schedule, tick, slots, once or retain"))
	case a.Line != "" && !ticked && !a.Triggered:
		in.fail(invalid("line", "means nothing without schedule, tick or triggered"))
	case a.Slots > 0 && (ticked || a.Once || a.Preempt):
		in.fail(invalid("slots", "cannot be combined with schedule, tick, once or preempt"))
	case a.Slots > 0 && rules.FamilyOf(a.Name) != a.Name:
		in.fail(invalid("slots", "cannot be given for a name that is itself a slot: ask for "+rules.FamilyOf(a.Name)))
	case a.Slots > 0 && text.Name(rules.SlotName(a.Name, rules.MaxSlots-1)) != nil:
		in.fail(invalid("name", "must be at most 191 bytes long with slots, to leave room for theirs"))
	case a.Once && ticked:
		in.fail(invalid("once", "cannot be combined with schedule or tick, since each tick runs once already"))
	case a.Retain > 0 && ticked:
		in.fail(invalid("retain", "cannot be combined with schedule or tick, since the last tick must be remembered"))
	}
}

// schedule is nil if the field is absent or wrong. The timezone is empty unless the caller chose one.
func (in *input) schedule() (_ *schedule.Schedule, timezone string) {
	spec, timezone := get(in, "schedule", "", parseCron), get(in, "timezone", "", values.Zone)
	in.meaningless(timezone != "" && spec == "", "timezone", "schedule")
	fallback := get(in, "default_timezone", "", values.Zone)
	in.meaningless(fallback != "" && spec == "", "default_timezone", "schedule")
	if _, err := schedule.LoadZone(fallback); err != nil {
		in.fail(invalid("default_timezone", "is not valid: "+err.Error()))
	}
	if spec == "" || in.err != nil {
		return nil, timezone
	}
	s, err := schedule.Parse(spec, cmp.Or(timezone, fallback))
	if errors.Is(err, schedule.ErrTimezone) {
		in.fail(invalid("timezone", "is not valid: "+err.Error()))
	} else if err != nil {
		in.fail(invalid("schedule", "is not valid: "+err.Error()))
	}
	return s, timezone
}

func (in *input) renew(name string) rules.Renew {
	in.require("secret")
	return rules.Renew{
		Name:   name,
		Secret: get(in, "secret", "", values.Secret),
		Epoch:  get(in, "epoch", 0, values.Epoch),
		TTL:    get(in, "ttl", 0, values.TTL),
		Value:  in.replacement("value"),

		Checkpoint: in.replacement("checkpoint"),
		Sequence:   get(in, "sequence", 0, values.Sequence),
	}
}

func (in *input) release(name string) rules.Release {
	in.require("secret")
	r := rules.Release{
		Name:       name,
		Secret:     get(in, "secret", "", values.Secret),
		Epoch:      get(in, "epoch", 0, values.Epoch),
		ExitCode:   get(in, "exit_code", rules.NoExitCode, values.ExitCode),
		Note:       get(in, "note", "", parseNote),
		Unstarted:  get(in, "unstarted", false, values.Bool),
		Checkpoint: in.replacement("checkpoint"),
		Sequence:   get(in, "sequence", 0, values.Sequence),
	}
	if in.has("result") {
		if r.ExitCode > 0 || r.Unstarted {
			in.fail(invalid("result", "is for work that has succeeded, so it cannot be combined with unstarted or another exit_code than 0"))
		}
		r.Result, r.ExitCode = new(get(in, "result", "", parseResult)), 0
	}
	return r
}

func (in *input) revoke(x *exchange) rules.Revoke {
	in.require("epoch")
	return rules.Revoke{
		Name:   x.name,
		Key:    x.key.Name,
		Epoch:  get(in, "epoch", 0, values.Epoch),
		Reason: get(in, "reason", "", parseNote),
		Force:  get(in, "force", false, values.Bool),
		To:     get(in, "to", "", parseHolder),
	}
}
