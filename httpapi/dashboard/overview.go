package dashboard

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/leasesvc/leasesvc/httpapi/internal/attention"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// pageSize is how many leases a table shows.
	pageSize = 50
	// freeShown keeps locks that nobody holds from filling the first page.
	freeShown   = 10
	groupsShown = 1000
	// Counting stops at these.
	troubledCounted = 1000
	oneUseCounted   = 10_000
)

// overviewPage is the first page, which says whether anything is wrong.
type overviewPage struct {
	frame
	Query
	Troubled excerpt
	Groups   []*group
	// GroupCount has More if some jobs were not read. The groups' counts may then be too low.
	GroupCount count
	// Jobs are those in no group.
	Jobs, Locks excerpt
	OneUse      count
}

// excerpt is some leases, and how many there are of their kind.
type excerpt struct {
	Rows  []*row
	Count count
}

// Partial reports whether some are not shown.
func (e excerpt) Partial() bool { return e.Count.More || e.Count.N > len(e.Rows) }

// Empty reports whether the visitor can see no lease at all.
func (p overviewPage) Empty() bool {
	return p.Troubled.Count.N+p.GroupCount.N+p.Jobs.Count.N+p.Locks.Count.N+p.OneUse.N == 0
}

// Deserted are the groups that will miss their next tick, since no host is left.
func (p overviewPage) Deserted() []*group {
	return slices.DeleteFunc(slices.Clone(p.Groups), func(g *group) bool { return !g.Deserted() })
}

// Example is a name that the visitor may use, ready for a URL in a shell.
func (p overviewPage) Example() string {
	name := p.Prefixes("")[0] + "nightly"
	return strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
}

// Overview draws the first page, for the names with that prefix.
func (v Visit) Overview(s *lease.Service, prefix string) error {
	page := overviewPage{frame: frame{v, "Overview", true}, Query: Query{Prefix: prefix}}
	if err := page.fill(v.R.Context(), s, v.Prefixes(prefix)); err != nil {
		return err
	}
	return render(v, http.StatusOK, "overview.html", page)
}

func (p *overviewPage) fill(ctx context.Context, s *lease.Service, prefixes []string) error {
	troubled, moreTroubled, err := attention.Find(ctx, s, prefixes, troubledCounted, nil)
	if err != nil {
		return err
	}
	groups := map[string]*group{}
	var jobs, locks []rules.Status
	unreadJobs, unreadLocks, err := p.survey(ctx, s, prefixes, func(r *row) {
		if r.Trouble() != "" { // no index finds a row that has been damaged
			troubled = append(troubled, r.Status)
		}
		switch name := r.Group(); {
		case r.RetiredJob() || r.Fleet != nil:
		case !r.IsJob():
			locks = append(locks, r.Status)
		case name == "":
			jobs = append(jobs, r.Status)
		default:
			groups[name] = cmp.Or(groups[name], &group{Name: name})
			groups[name].add(r)
		}
	})
	if err != nil {
		return err
	}

	troubled, _ = attention.MostUrgent(troubled, len(troubled))
	p.Troubled.Count = count{len(troubled), moreTroubled}
	troubled, _ = attention.MostUrgent(troubled, pageSize)
	p.Troubled.Rows = p.rows(troubled)
	p.Jobs = excerpt{p.rows(attention.Share(jobs, pageSize)), count{len(jobs), unreadJobs && len(jobs) > 0}}
	p.Locks = p.leaders(locks, unreadLocks)
	for _, name := range slices.Sorted(maps.Keys(groups))[:min(len(groups), groupsShown)] {
		p.Groups = append(p.Groups, groups[name])
	}
	p.GroupCount = count{len(groups), unreadJobs}

	if err := p.addFleets(ctx, s, p.Groups); err != nil {
		return err
	}
	if _, err := addQueuesAndTerms(ctx, s, slices.Concat(p.Jobs.Rows, p.Locks.Rows), stripTerms); err != nil {
		return err
	}
	p.OneUse, err = countOneUse(ctx, s, prefixes)
	return err
}

func countOneUse(ctx context.Context, s *lease.Service, prefixes []string) (count, error) {
	n, err := s.CountOneUse(ctx, prefixes, oneUseCounted)
	return count{n, n == oneUseCounted}, err
}

// survey visits the leases that are not for one use: about 10,000 with a schedule, and 2,000 without.
func (v Visit) survey(ctx context.Context, s *lease.Service, prefixes []string, visit func(*row)) (unreadJobs, unreadLocks bool, err error) {
	visitPage := func(page []rules.Status) {
		for _, st := range page {
			if !st.OneUse() {
				visit(v.newRow(st))
			}
		}
	}
	unreadJobs, err = s.Survey(ctx, lease.Filter{Prefixes: prefixes, Subset: lease.Scheduled, Limit: 500}, 24, visitPage)
	if err == nil {
		unreadLocks, err = s.Survey(ctx, lease.Filter{Prefixes: prefixes, Subset: lease.Lasting, Limit: 250}, 8, visitPage)
	}
	return unreadJobs, unreadLocks, err
}

// leaders puts the leases that are in use before the others, and folds slots into their name.
func (v Visit) leaders(locks []rules.Status, unread bool) excerpt {
	inUse := map[string]int{}
	for _, st := range locks {
		if st.HasSlots() {
			inUse[st.Name] = 0
		}
	}
	var busy, free []rules.Status
	locks = slices.DeleteFunc(locks, func(st rules.Status) bool {
		family := rules.FamilyOf(st.Name)
		_, folds := inUse[family]
		if folds = folds && family != st.Name; folds && st.State() != rules.StateFree {
			inUse[family]++
		}
		return folds
	})
	for _, st := range locks {
		if st.State() != rules.StateFree || inUse[st.Name] > 0 || st.Paused != nil {
			busy = append(busy, st)
		} else {
			free = append(free, st)
		}
	}
	rows := slices.Concat(v.rows(attention.Share(busy, pageSize)), v.rows(attention.Share(free, freeShown)))
	for _, r := range rows {
		if !unread { // or else some of its slots may not have been read
			r.slotsInUse = new(inUse[r.Name])
		}
	}
	return excerpt{rows, count{len(locks), unread}}
}
