package httpapi

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/httpapi/dashboard"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// The dashboard's forms. Each is safe to send twice, because its rule is.

func (a *api) uiRevoke(x *exchange) error {
	in := a.readForm(x, "revoke", revokeFields)
	return submit(x, in, a.Service.Revoke, in.revoke(x))
}

func (a *api) uiPause(x *exchange) error {
	in := a.readForm(x, "pause", pauseFields)
	req := in.pause(x)
	req.KeepOther = true // the form is shown only while there is no pause
	return submit(x, in, a.Service.Pause, req)
}

func (a *api) uiResume(x *exchange) error {
	in := a.readForm(x, "resume", []string{"since"})
	return submit(x, in, a.Service.Resume, rules.Resume{Name: x.name, Key: x.key.Name, Since: get(in, "since", time.Time{}, parseInstant)})
}

func (a *api) uiRetry(x *exchange) error {
	in := a.readForm(x, "retry", []string{"epoch", "tick"})
	req := in.retry(x)
	req.Tick = get(in, "tick", time.Time{}, parseInstant)
	return submit(x, in, a.Service.Retry, req)
}

func (a *api) uiTrigger(x *exchange) error {
	in := a.readForm(x, "trigger", epochField)
	in.require("epoch")
	return submit(x, in, a.Service.Trigger, in.trigger(x))
}

func parseInstant(s string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339Nano, s)
	if err != nil {
		return t, errors.New("must be a time in RFC 3339")
	}
	return t, nil
}

// submit carries out a form's request, and sends the browser to the lease's page.
func submit[Request any](x *exchange, in *input, do func(context.Context, Request) (rules.Status, error), req Request) error {
	if err := in.check(); err != nil {
		return err
	}
	if _, err := do(x.r.Context(), req); err != nil {
		return err
	}
	return x.redirect(http.StatusSeeOther, leasePage(x.name))
}

// sentFormKey finds the dashboard.Form in a request's context, so that the page
// for a problem can give back what was typed.
type sentFormKey struct{}

// readForm is read for a browser, which also sends the boxes that were left blank.
func (a *api) readForm(x *exchange, action string, known []string) *input {
	in := &input{known: known}
	body, err := x.body(maxBody)
	if err != nil {
		in.fail(a.problemFor(err))
	}
	filled := func(form string) string {
		blank := func(pair string) bool { return slices.Contains([]string{"reason=", "for=", "tick=", "since="}, pair) }
		return strings.Join(slices.DeleteFunc(strings.Split(form, "&"), blank), "&")
	}
	in.parse(filled(x.r.URL.RawQuery), []byte(filled(string(body))))

	typed := map[string]string{}
	for _, f := range in.fields {
		typed[f.name] = f.value
	}
	force, _ := values.Bool(typed["force"])
	sent := dashboard.Form{
		Action: action, Name: x.name, Epoch: typed["epoch"], Tick: typed["tick"], Since: typed["since"], Reason: typed["reason"], For: typed["for"], Force: force,
	}
	x.r = x.r.WithContext(context.WithValue(x.r.Context(), sentFormKey{}, sent))
	return in
}
