package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/httpapi/internal/attention"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// searchTime is how long a search of one kind goes on while its page has room.
const searchTime = 3 * time.Second

// Query is what a visitor looks for. Each field may be empty.
type Query struct {
	// Text is any part of a name.
	Text, Prefix string
	// State is one of States, and Kind one of Kinds.
	State, Kind string
	After       string
}

// States and Kinds are what a search can be narrowed to.
var (
	States = []string{"attention", "running", "failed", "missed", "paused", "free"}
	Kinds  = []string{"job", "lock", "once"}
)

// Link is the query string that asks for this query's leases of one kind, or of all.
func (q Query) Link(kind, after string) string {
	fields := url.Values{}
	for name, value := range map[string]string{"q": q.Text, "prefix": q.Prefix, "state": q.State, "kind": kind, "after": after} {
		if value != "" {
			fields.Set(name, value)
		}
	}
	return "ui?" + fields.Encode()
}

// WithState is the query for another state.
func (q Query) WithState(state string) Query {
	q.State = state
	return q
}

type searchPage struct {
	frame
	Query
	Found []found
}

// found is one page of one kind. Each kind has an index of its own, so that a million one-use names hide no job.
type found struct {
	Kind string
	Rows []*row
	// Next is set if names are left that were not shown, or not searched.
	Next string
	// Skipped is set if there are too many names to search unasked.
	Skipped bool
}

// Full reports whether the page has no room for more.
func (f found) Full() bool { return len(f.Rows) == pageSize }

// Search draws the leases that a query finds.
func (v Visit) Search(s *lease.Service, q Query) error {
	ctx, page := v.R.Context(), searchPage{frame: frame{v, "Search", true}, Query: q}
	var all []*row
	for _, kind := range Kinds {
		if q.Kind != "" && q.Kind != kind {
			continue
		}
		f, err := page.find(ctx, s, kind)
		if err != nil {
			return err
		}
		if len(f.Rows) > 0 || f.Next != "" || f.Skipped {
			page.Found, all = append(page.Found, f), append(all, f.Rows...)
		}
	}
	if _, err := addQueuesAndTerms(ctx, s, all, stripTerms); err != nil {
		return err
	}
	return render(v, http.StatusOK, "search.html", page)
}

// find takes one step, unless the visitor has asked for this kind. A page that took more does not refresh.
func (p *searchPage) find(ctx context.Context, s *lease.Service, kind string) (found, error) {
	if kind == "once" && p.Kind == "" {
		if names, err := countOneUse(ctx, s, p.Prefixes(p.Prefix)); err != nil || names.More {
			return found{Kind: kind, Skipped: true}, err
		}
	}
	filter, deadline := p.filter(kind), time.Now().Add(searchTime)
	var leases []rules.Status
	for {
		listing, err := s.List(ctx, filter)
		if err != nil {
			return found{}, err
		}
		leases, filter.After, filter.Limit = append(leases, listing.Leases...), listing.Next, filter.Limit-len(listing.Leases)
		if p.Kind == "" || filter.After == "" || filter.Limit == 0 || time.Now().After(deadline) {
			slices.SortFunc(leases, attention.ByName)
			return found{Kind: kind, Rows: p.rows(leases), Next: filter.After}, nil
		}
		p.Live = false
	}
}

func (p *searchPage) filter(kind string) lease.Filter {
	f := lease.Filter{Prefixes: p.Prefixes(p.Prefix), Containing: p.Text, After: p.After, Limit: pageSize}
	f.Subset = map[string]lease.Subset{"job": lease.Scheduled, "lock": lease.Lasting, "once": lease.All}[kind]
	inState := func(*row) bool { return true }
	switch p.State {
	case "attention":
		f.Attention = true
	case "running":
		f.State = rules.StateHeld
	case "failed":
		f.Attention, inState = kind == "lock", (*row).Failed // no failure of a one-use name is trouble
	case "missed":
		f.Attention, inState = true, (*row).Missed
	case "paused":
		f.Subset, inState = f.Subset|lease.Watched, func(r *row) bool { return r.Paused != nil }
	case "free":
		f.State, inState = rules.StateFree, func(r *row) bool { return !r.HasSlots() } // its slots are listed, each in its own state
	}
	f.Keep = func(st rules.Status) bool { return st.OneUse() == (kind == "once") && inState(p.newRow(st)) }
	return f
}
