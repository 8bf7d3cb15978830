package httpapi

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// leaseMembers writes a lease into an object that is already open. The parts
// that every grant has are written by hand, and the rarer ones by encoding/json.
func (e *encoder) leaseMembers(s rules.Status) {
	e.text("name", s.Name)
	e.text("state", string(s.State()))
	e.text("holder", s.Holder)
	e.int("epoch", s.Epoch)
	if _, slot, ok := rules.SlotOf(s.Name); ok {
		e.int("slot", int64(slot))
	}
	if s.State() != rules.StateFree {
		e.termMembers(s)
	} else if s.AvailableAt.After(s.Now) {
		e.time("available_at", s.AvailableAt)
	}
	if s.Schedule != "" {
		e.text("schedule", s.Schedule)
		e.text("timezone", s.Timezone)
		e.time("next_tick", s.NextTick())
		e.time("missed_tick", s.MissedTick())
	}
	if s.Schedule != "" || s.Expectation != nil {
		e.bool("overdue", s.Overdue())
	}
	e.text("trouble", string(s.Trouble()))
	e.text("crontab_trouble", s.FleetTrouble())
	e.time("retry_tick", s.RetryTick())
	e.flag("trigger_waiting", s.TriggerWaiting())
	if l := s.Line; l.InForce() {
		e.key("line").marshal(lineReply{l.Number, l.Program, l.Waiting})
	}
	if x := s.Expectation; x != nil {
		e.key("expect").marshal(expectReply{x.Held, x.Late.Milliseconds(), x.Failures, x.Group})
		if x.CatchUp > 0 {
			e.int("catch_up_ms", x.CatchUp.Milliseconds())
		}
	}
	if p := s.Paused; p != nil {
		e.key("paused").marshal(pausedReply{p.Until.UTC().Truncate(time.Millisecond), p.Reason, p.Key})
	}
	if !e.hidesCheckpoints {
		e.text("checkpoint", s.Checkpoint)
	}
	e.flag("done", s.Done)
	if s.Retain > 0 {
		e.int("retain_ms", s.Retain.Milliseconds())
	}
	if s.Handover != nil {
		e.text("successor", s.Handover.Holder)
	}
	e.time("last_success_at", s.LastSuccessAt)
	e.text("cursor", s.Cursor())
	if s.Previous != nil {
		e.key("previous").ended(s.Previous)
	}
}

func (e *encoder) termMembers(s rules.Status) {
	t := &s.Term
	e.int("ttl_ms", t.TTL.Milliseconds())
	e.time("acquired_at", s.AcquiredAt)
	e.time("expires_at", s.ExpiresAt)
	e.int("expires_in_ms", s.ExpiresAt.Sub(s.Now).Milliseconds())
	e.flag("unconfirmed", t.Unconfirmed())
	e.text("value", t.Value)
	if t.Priority != 0 {
		e.int("priority", int64(t.Priority))
	}
	if t.Sequence != 0 {
		e.int("sequence", t.Sequence)
	}
	e.text("revoke_reason", t.RevokeReason)
	e.flag("triggered", t.Triggered)
	e.flag("once", t.Once())
	if e.tick(t.Tick, t.Attempt) {
		e.int("attempts", int64(s.Attempts()))
	}
}

type expectReply struct {
	Held       bool   `json:"held,omitzero"`
	LateMillis int64  `json:"late_ms"`
	Failures   int    `json:"failures"`
	Group      string `json:"group,omitzero"`
}

type lineReply struct {
	Number  int    `json:"number"`
	Program string `json:"program"`
	Waiting bool   `json:"waiting,omitzero"`
}

type pausedReply struct {
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason,omitzero"`
	Key    string    `json:"key,omitzero"`
}

type candidateReply struct {
	Holder   string `json:"holder"`
	Priority int    `json:"priority"`
	Slots    int    `json:"slots,omitzero"`
}

type revocationReply struct {
	Reason string `json:"reason,omitzero"`
	Key    string `json:"key,omitzero"`
	Forced bool   `json:"forced,omitzero"`
}

func (e *encoder) tick(tick time.Time, attempt int) bool {
	if tick.IsZero() {
		return false
	}
	e.time("tick", tick)
	e.int("attempt", int64(attempt))
	return true
}

func (e *encoder) lease(s rules.Status) {
	e.open('{')
	e.leaseMembers(s)
	e.close('}')
}

// LeaseJSON is a lease as the API shows it, for the alerts that carry one.
func LeaseJSON(s rules.Status) []byte {
	var e encoder
	e.lease(s)
	return e.buf
}

// leaseWithQueue calls spill after each candidate and slot.
func (e *encoder) leaseWithQueue(s rules.Status, spill func(*encoder)) {
	e.open('{')
	e.leaseMembers(s)
	e.key("candidates").open('[')
	for _, c := range s.Queue {
		e.next()
		e.marshal(candidateReply{c.Holder, c.Priority, c.Slots})
		spill(e)
	}
	e.close(']')
	if s.HasSlots() {
		e.key("slots").open('[')
		for _, slot := range s.Slots {
			e.lease(slot)
			spill(e)
		}
		e.close(']')
	}
	e.close('}')
}

// grant is the only place that writes a secret.
func (e *encoder) grant(s rules.Status, secret string) {
	e.open('{')
	e.leaseMembers(s)
	e.text("fingerprint", s.Fingerprint())
	e.text("secret", secret)
	e.close('}')
}

func (e *encoder) ended(t *rules.Ended) {
	e.open('{')
	e.int("epoch", t.Epoch)
	e.text("holder", t.Holder)
	e.time("acquired_at", t.AcquiredAt)
	e.time("ended_at", t.EndedAt)
	e.text("outcome", string(t.Outcome))
	if t.ExitCode != rules.NoExitCode {
		e.int("exit_code", int64(t.ExitCode))
	}
	e.text("note", t.Note)
	e.text("reason", t.Reason)
	e.tick(t.Tick, t.Attempt)
	e.flag("triggered", t.Triggered)
	e.text("key", t.Key)
	e.text("revoked_by", t.RevokedBy)
	e.flag("forced", t.Forced())
	if all := t.Revocations(); len(all) > 1 {
		listed := make([]revocationReply, len(all))
		for i, r := range all {
			listed[i] = revocationReply(r)
		}
		e.key("revocations").marshal(listed)
	}
	e.close('}')
}

// problem is given a retryAfter where the reply has no header for it.
func (e *encoder) problem(p *problem, retryAfter int64) {
	e.open('{')
	e.text("type", "about:blank")
	e.text("title", http.StatusText(p.Status))
	e.int("status", int64(p.Status))
	e.text("code", p.Code)
	e.text("detail", p.Detail)
	e.text("field", p.Field)
	if retryAfter > 0 {
		e.int("retry_after", retryAfter)
	}
	if r := p.refusal; r != nil {
		e.text("reason", cmp.Or(string(r.Reason), string(r.Cause)))
		e.time("tick", r.Tick)
		if r.Code == rules.Done {
			e.text("checkpoint", r.Lease.Checkpoint)
			if result := r.Lease.Result(); result != nil {
				e.key("result").marshal(*result)
			}
		}
		if r.Lease.Record != nil {
			e.key("lease").lease(r.Lease)
		}
	}
	e.close('}')
}

// replyWith sends a 200 with what write encodes, unless there is an error.
func (x *exchange) replyWith(err error, write func(*encoder)) error {
	if err == nil {
		e := x.newEncoder()
		write(e)
		err = x.reply(http.StatusOK, plainJSON, e)
	}
	return err
}

func (x *exchange) replyJSON(err error, reply any) error {
	return x.replyWith(err, func(e *encoder) { e.marshal(reply) })
}

func (x *exchange) replyLease(s rules.Status, err error) error {
	return x.replyWith(err, func(e *encoder) { e.lease(s) })
}

func (x *exchange) replyGrant(s rules.Status, secret string, err error) error {
	return x.replyWith(err, func(e *encoder) {
		values := []string{secret, strconv.FormatInt(s.Epoch, 10)}
		x.w.Header()["Lease-Secret"], x.w.Header()["Lease-Epoch"] = values[:1:1], values[1:]
		e.grant(s, secret)
	})
}

// tellClock lets a scheduler time its ticks by the database's clock.
func (x *exchange) tellClock(clock time.Time) {
	if !clock.IsZero() {
		x.w.Header().Set("Lease-Clock", clock.UTC().Truncate(time.Millisecond).Format(time.RFC3339Nano))
	}
}
