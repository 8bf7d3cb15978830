package dashboard

import (
	"net/http"

	"github.com/leasesvc/leasesvc/lease/rules"
)

type problemPage struct {
	frame
	Detail, Name string
	// Again is a form that is worth sending again.
	Again *shownForm
	// Paused is the lease whose pause was in the way.
	Paused *row
}

// Problem draws an error, with a link to the named lease if there is one.
func (v Visit) Problem(status int, detail, name string) error {
	return render(v, status, "problem.html", v.newProblemPage(status, detail, name))
}

func (v Visit) newProblemPage(status int, detail, name string) problemPage {
	page := problemPage{frame: frame{Visit: v, Title: http.StatusText(status)}, Detail: detail, Name: name}
	sentForm := v.R.Method == http.MethodPost
	switch {
	case status == http.StatusGone:
		page.Title, page.Detail = "Nothing was revoked", "What you confirmed had already ended. Nothing that began later is touched."
	case status == http.StatusUnauthorized:
		page.Title, page.Detail = "A key is needed", "Reload, and give an API key as the password, with any user name. Make one with 'leasesvc keys create'."
	case status == http.StatusServiceUnavailable && sentForm:
		page.Title = "The outcome is unknown"
		page.Detail = "The server is overloaded, or its database did not answer, so this may or may not have been done. It is safe to send it again."
	case status == http.StatusServiceUnavailable:
		page.Detail, page.Live = "The server is overloaded, or its database did not answer. This page keeps trying.", true
	case status == http.StatusNotFound:
		page.Live = !sentForm
	}
	return page
}

// FormProblem draws the error that a form has met. The refusal may be nil.
func (v Visit) FormProblem(status int, detail string, refusal *rules.Refusal, sent Form) error {
	page := v.newProblemPage(status, detail, sent.Name)
	switch {
	case refusal == nil:
		if status == http.StatusBadRequest {
			page.Title = "Nothing was changed"
		}
		if status == http.StatusBadRequest || status == http.StatusServiceUnavailable {
			page.Again = &shownForm{Form: sent, Root: v.Root}
		}
	// The next two are what the second half of a double click meets.
	case refusal.Code == rules.Lost && refusal.Reason == rules.Revoked:
		page.Title, page.Detail = "It was revoked", "What you confirmed has been revoked, and is over. Nothing that began later is touched."
	case refusal.Cause == rules.CauseRunning || refusal.Cause == rules.CauseStale:
		page.Title, page.Detail = "A run has already started", "A run has started since the page was drawn, so no further one was added."
	case refusal.Code != rules.Lost:
		page.Title, page.Detail = "Nothing was changed", detail
	}
	if refusal != nil && refusal.Cause == rules.CausePaused {
		page.Paused = v.newRow(refusal.Lease)
	}
	return render(v, status, "problem.html", page)
}
