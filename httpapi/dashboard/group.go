package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// group is the jobs of one crontab, or those whose names begin alike.
type group struct {
	Name                                  string
	Jobs, Running, Failed, Missed, Paused int
	// Fleet is the group's own row. It is nil if no daemon has reported, or the visitor's key does not cover it.
	Fleet *row
	// lastRun is when the latest run of any of its jobs began.
	lastRun time.Time
}

func (g *group) add(job *row) {
	for _, began := range []time.Time{job.AcquiredAt, cmp.Or(job.Previous, &rules.Ended{}).AcquiredAt} {
		if began.After(g.lastRun) {
			g.lastRun = began
		}
	}
	for tally, applies := range map[*int]bool{
		&g.Jobs: true, &g.Running: job.Running(), &g.Failed: job.Failed(), &g.Missed: job.Missed(), &g.Paused: job.Paused != nil,
	} {
		if applies {
			*tally++
		}
	}
}

// host is a daemon as its group's page shows it.
type host struct {
	rules.Host
	Current bool
}

// Hosts are the live ones first, by name.
func (g *group) Hosts() (hosts []host) {
	if g.Fleet == nil {
		return nil
	}
	for _, h := range g.Fleet.Fleet.Hosts {
		h.State = h.StateAt(g.Fleet.Now)
		hosts = append(hosts, host{h, h.Version == g.Fleet.Fleet.Current})
	}
	slices.SortFunc(hosts, func(a, b host) int {
		return cmp.Or(trueFirst(a.State == rules.HostRunning, b.State == rules.HostRunning), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Instance, b.Instance))
	})
	return hosts
}

// LiveHosts counts those that start jobs.
func (g *group) LiveHosts() int {
	return len(slices.DeleteFunc(g.Hosts(), func(h host) bool { return h.State != rules.HostRunning }))
}

// Deserted reports whether the group's daemons have all gone, and nothing has run its jobs since, as a wrapped crontab would.
func (g *group) Deserted() bool {
	return g.Jobs > 0 && g.LiveHosts() == 0 &&
		slices.ContainsFunc(g.Hosts(), func(h host) bool { return g.lastRun.Before(h.SeenAt.Add(startAllowance)) })
}

func (v Visit) addFleets(ctx context.Context, s *lease.Service, groups []*group) error {
	byRow := map[string]*group{}
	var names []string
	for _, g := range groups {
		if name := rules.GroupRow(g.Name); slices.Contains(v.Prefixes(name), name) {
			byRow[name], names = g, append(names, name)
		}
	}
	rows, err := s.Peek(ctx, names)
	for _, st := range rows {
		if st.Fleet != nil {
			byRow[st.Name].Fleet = v.newRow(st)
		}
	}
	return err
}

type groupPage struct {
	frame
	Group *group
	// Unread is set if the group has more jobs than a page may read.
	Unread bool
	Rows   []*row
	// Page counts from 1. Previous and Next are 0 if there is no such page.
	Page, Pages, Previous, Next int
	Day                         timeline
	Busiest                     overlap
}

// Group draws one page of a group's jobs, with its hosts and its last day.
func (v Visit) Group(s *lease.Service, name string, number int) error {
	page := groupPage{frame: frame{v, name, true}, Group: &group{Name: name}}
	if err := page.fill(v.R.Context(), s, number); err != nil {
		return err
	}
	if page.Rows == nil && page.Group.Fleet == nil {
		return v.Problem(http.StatusNotFound, "No group has this name. It will appear here once it has a job.", "")
	}
	return render(v, http.StatusOK, "group.html", page)
}

func (p *groupPage) fill(ctx context.Context, s *lease.Service, number int) (err error) {
	var jobs []*row
	p.Unread, _, err = p.survey(ctx, s, p.Prefixes(rules.GroupRow(p.Group.Name)), func(r *row) {
		if !r.IsJob() || r.Group() != p.Group.Name {
			return
		}
		if jobs = append(jobs, r); !r.RetiredJob() {
			p.Group.add(r)
		}
	})
	if err = cmp.Or(err, p.addFleets(ctx, s, []*group{p.Group})); err != nil || jobs == nil {
		return err
	}
	slices.SortFunc(jobs, func(a, b *row) int {
		return cmp.Or(trueFirst(a.Trouble() != "", b.Trouble() != ""), trueFirst(!a.RetiredJob(), !b.RetiredJob()), cmp.Compare(a.Name, b.Name))
	})
	pages := slices.Collect(slices.Chunk(jobs, pageSize))
	p.Page, p.Pages = min(number, len(pages)), len(pages)
	p.Rows, p.Previous, p.Next = pages[p.Page-1], p.Page-1, (p.Page+1)%(p.Pages+1)

	runs, err := addQueuesAndTerms(ctx, s, p.Rows, rules.HistoryKept)
	if err == nil {
		p.Day, p.Busiest = newDay(p.Rows, runs)
	}
	return err
}

// Clock words a time of the last day, in the zone of the first job.
func (p groupPage) Clock(t time.Time) string { return t.In(p.Rows[0].zone).Format("15:04") }

// Zone is that of Clock.
func (p groupPage) Zone() string { return p.Rows[0].zone.String() }

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
