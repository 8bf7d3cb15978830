package httpapi

import (
	"net/http"
	"time"

	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// The routes for watching over jobs.

var (
	expectFields     = []string{"schedule", "timezone", "default_timezone", "held", "late", "failures", "group", "none"}
	pauseFields      = []string{"for", "reason"}
	epochField       = []string{"epoch"}
	saveOutputFields = []string{"secret", "output", "truncated", "partial"}
	attendFields     = []string{"schedule", "timezone", "default_timezone", "catch_up", "starting"}
)

// maxOutputBody leaves room for a log that is longer than what is kept of it.
const maxOutputBody = 1 << 20

func (a *api) expect(x *exchange) error {
	in := a.read(x, expectFields)
	req := in.expect(x.name)
	if err := in.check(); err != nil {
		return err
	}
	st, err := a.Service.Expect(x.r.Context(), req)
	x.tellClock(st.Now)
	return x.replyLease(st, err)
}

func (in *input) expect(name string) rules.Expect {
	e := rules.Expect{
		Name:     name,
		Held:     get(in, "held", false, values.Bool),
		Late:     get(in, "late", 0, values.LongSpan),
		Failures: get(in, "failures", 0, values.Failures),
		Group:    get(in, "group", "", parseLabel),
	}
	e.Schedule, e.Timezone = in.schedule()
	scheduled, none := e.Schedule != nil, get(in, "none", false, values.Bool)
	switch {
	case none && (scheduled || e.Held || e.Late != 0 || e.Failures != 0):
		in.fail(invalid("none", "drops the expectation, so it cannot be combined with schedule, held, late or failures"))
	case scheduled && e.Held:
		in.fail(invalid("held", "cannot be combined with schedule: a lease is either always held or run at its ticks"))
	case !none && !scheduled && !e.Held:
		in.fail(invalid("schedule", "is required, unless held=true or none=true is given"))
	}
	return e
}

func (a *api) pause(x *exchange) error {
	in := a.read(x, pauseFields)
	req := in.pause(x)
	if err := in.check(); err != nil {
		return err
	}
	return x.replyLease(a.Service.Pause(x.r.Context(), req))
}

func (in *input) pause(x *exchange) rules.Pause {
	return rules.Pause{Name: x.name, For: get(in, "for", 0, values.LongSpan), Reason: get(in, "reason", "", parseNote), Key: x.key.Name}
}

func (a *api) resume(x *exchange) error {
	if err := a.read(x, nil).check(); err != nil {
		return err
	}
	return x.replyLease(a.Service.Resume(x.r.Context(), rules.Resume{Name: x.name, Key: x.key.Name}))
}

func (a *api) endGrace(x *exchange) error {
	if err := a.read(x, nil).check(); err != nil {
		return err
	}
	if name := rules.FamilyOf(x.name); name != x.name {
		return invalid("name", "is a slot, and has the grace of its name: end that of "+name)
	}
	return x.replyLease(a.Service.EndGrace(x.r.Context(), x.name, x.key.Name))
}

func (a *api) retry(x *exchange) error {
	in := a.read(x, epochField)
	req := in.retry(x)
	if err := in.check(); err != nil {
		return err
	}
	return x.replyLease(a.Service.Retry(x.r.Context(), req))
}

func (in *input) retry(x *exchange) rules.Retry {
	in.require("epoch")
	return rules.Retry{Name: x.name, Epoch: get(in, "epoch", 0, values.EpochOrNone), Key: x.key.Name}
}

func (a *api) trigger(x *exchange) error {
	in := a.read(x, epochField)
	req := in.trigger(x)
	if err := in.check(); err != nil {
		return err
	}
	return x.replyLease(a.Service.Trigger(x.r.Context(), req))
}

func (in *input) trigger(x *exchange) rules.Trigger {
	t := rules.Trigger{Name: x.name, Key: x.key.Name}
	if in.has("epoch") {
		t.Epoch = new(get(in, "epoch", 0, values.EpochOrNone))
	}
	return t
}

func (a *api) attend(x *exchange) error {
	in := a.read(x, attendFields)
	in.require("schedule")
	req := rules.Attend{Name: x.name, CatchUp: get(in, "catch_up", rules.DefaultCatchUp, values.UpToAYear), Starting: get(in, "starting", false, values.Bool)}
	req.Schedule, req.Timezone = in.schedule()
	if err := in.check(); err != nil {
		return err
	}
	st, err := a.Service.Attend(x.r.Context(), req)
	return x.replyWith(err, func(e *encoder) {
		e.open('{')
		e.key("lease").lease(st)
		if st.Due() != (rules.Start{}) {
			e.key("due").marshal(dueReplyOf(st))
		}
		e.int("ask_again_in_ms", (st.LookAgainIn() + time.Millisecond - 1).Milliseconds())
		e.close('}')
	})
}

// dueReply is the fields with which to acquire a run that is due.
type dueReply struct {
	Name      string    `json:"name"`
	Tick      time.Time `json:"tick,omitzero"`
	Triggered bool      `json:"triggered,omitzero"`
	TTLMillis int64     `json:"ttl_ms"`
}

func dueReplyOf(st rules.Status) dueReply {
	due := st.Due()
	return dueReply{st.Name, due.Tick.UTC(), due.Triggered, st.RunTTL().Milliseconds()}
}

func (a *api) saveOutput(x *exchange) error {
	body, err := x.body(maxOutputBody)
	if err != nil {
		return err
	}
	in := &input{known: saveOutputFields}
	in.parse(x.r.URL.RawQuery, body)
	in.require("secret")
	in.require("output")
	secret, truncated := get(in, "secret", "", values.Secret), get(in, "truncated", false, values.Bool)
	partial := get(in, "partial", false, values.Bool)
	text := get(in, "output", "", func(anyBytes string) (string, error) { return anyBytes, nil })
	if err := in.check(); err != nil {
		return err
	}
	return x.replyNothing(a.Service.SaveOutput(x.r.Context(), x.name, secret, text, truncated, partial))
}

func (a *api) output(x *exchange) error {
	in := a.read(x, epochField)
	epoch := get(in, "epoch", 0, values.Epoch)
	if err := in.check(); err != nil {
		return err
	}
	o, err := a.Service.Output(x.r.Context(), x.name, epoch)
	return x.replyJSON(err, struct {
		Epoch     int64  `json:"epoch"`
		Output    string `json:"output"`
		Truncated bool   `json:"truncated"`
	}{o.Epoch, o.Text, o.Truncated})
}

func (a *api) sweep(x *exchange) error {
	err := a.read(x, nil).check()
	if err == nil {
		err = a.Service.Prune(x.r.Context())
	}
	if err == nil && a.Sweep != nil {
		err = a.Sweep(x.r.Context())
	}
	return x.replyNothing(err)
}

func (x *exchange) replyNothing(err error) error {
	if err == nil {
		x.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
