package rules

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// ReportEvery is how often a host reports, and so how soon it hears of a retry or a trigger.
	ReportEvery = 10 * time.Second
	// A host is steady once it has reported for steadyAfter with no gap as long, and is
	// silent after silentAfter. Those differ by more than ReportEvery, so that an outage
	// of the service never leaves one host steady and another silent.
	steadyAfter = 20 * time.Second
	silentAfter = 35 * time.Second
	// patience is how long hosts may disagree. It is also how long the trouble of a host
	// that has gone still counts, which outlasts the pauses of a pod that keeps restarting.
	patience = 10 * time.Minute
	// hostKept is how long a host that has gone is listed.
	hostKept = 24 * time.Hour
	// maxHosts bounds a group's hosts. Those that have gone make room for live ones.
	maxHosts = 200
	// MaxFault bounds the bytes of a host's fault.
	MaxFault = 300
	// versionsKept bounds the versions that are known and that no listed host has.
	versionsKept = 100
)

// GroupRow is the name of the row that has a group's Fleet. A key for the group's jobs covers it.
func GroupRow(group string) string { return group + "/" }

// Fleet is the hosts that run one group's crontab, and the version of it that counts.
type Fleet struct {
	Current string
	// Generation rises whenever Current changes.
	Generation int64
	Hosts      []Host
	// Undeclared has the digests of the current version's lines that take their leases in their own way.
	Undeclared []string
	// versions have all been current, the latest first.
	versions []string
}

// HostState is how far a daemon has come.
type HostState string

// A daemon reports the first three, in this order. One that stops reporting is silent.
const (
	HostRunning  HostState = "running"
	HostDraining HostState = "draining"
	HostStopped  HostState = "stopped"
	HostSilent   HostState = "silent"
)

// Host is one daemon's report.
type Host struct {
	Name string
	// Instance tells a daemon from the next one on its machine.
	Instance string
	State    HostState
	// Version is empty without a crontab that has jobs. Fault says why the latest would not load.
	Version, Fault string
	// Zone is for the jobs that name none.
	Zone   string
	SeenAt time.Time

	// since is the start of its reports without a gap.
	since time.Time
	// ranUntil is SeenAt, or else when it began to drain.
	ranUntil time.Time
	// differsSince is set while it has another version than the current one.
	differsSince time.Time
}

// StateAt is State, or HostSilent.
func (h *Host) StateAt(now time.Time) HostState {
	if h.State != HostStopped && now.Sub(h.SeenAt) >= silentAfter {
		return HostSilent
	}
	return h.State
}

func (h *Host) live(now time.Time) bool { return h.StateAt(now) == HostRunning }

func (h *Host) steady(now time.Time) bool {
	return h.State == HostRunning && now.Sub(h.SeenAt) < steadyAfter && h.SeenAt.Sub(h.since) >= steadyAfter
}

// Report is a daemon's sign of life, for its group's row.
type Report struct {
	Host
	Undeclared []string // as in Fleet
}

func (r *Report) apply(d *Draft) *Refusal {
	var f Fleet
	if d.Fleet != nil {
		f = *d.Fleet
		f.Hosts, f.versions = slices.Clone(f.Hosts), slices.Clone(f.versions)
	}
	if !f.admit(r.Host, d.now) {
		return d.refuse(Conflict, "A group may have at most "+strconv.Itoa(maxHosts)+" live hosts.").because(CauseFull)
	}
	if r.State == HostRunning && r.Version != "" && !slices.Contains(f.versions, r.Version) {
		f.adopt(r.Version, d.now)
	} else if !f.Serves(d.now) && !f.mayBeRestarting(d.now) {
		f.fallBack(d.now)
	}
	if r.Version == f.Current {
		f.Undeclared = r.Undeclared
	}
	f.noteDifferences(d.now)
	d.requireCommit()
	d.Fleet, d.Hidden = &f, false
	return nil
}

// admit puts a report in the place of its daemon's last, and of those of its machine's earlier daemons.
func (f *Fleet) admit(h Host, now time.Time) bool {
	h.SeenAt, h.since, h.ranUntil = now, now, now
	if i := slices.IndexFunc(f.Hosts, func(old Host) bool { return old.Instance == h.Instance }); i >= 0 {
		old := f.Hosts[i]
		if old.State == HostStopped || old.State == HostDraining && h.State == HostRunning {
			return true // it was overtaken on its way
		}
		if now.Sub(old.SeenAt).Abs() < steadyAfter {
			h.since = old.since
		}
		if old.State != HostRunning {
			h.ranUntil = old.ranUntil
		}
	}
	f.Hosts = slices.DeleteFunc(f.Hosts, func(old Host) bool {
		state := old.StateAt(now)
		replaced := old.Instance == h.Instance || old.Name == h.Name && !old.SeenAt.After(h.since) && (state == HostStopped || state == HostSilent)
		if replaced && old.Version == h.Version && now.Sub(old.ranUntil) < patience && !old.differsSince.IsZero() {
			h.differsSince = earlier(old.differsSince, cmp.Or(h.differsSince, now))
		}
		// One that fell silent with the current version stays until fallBack has seen it.
		awaited := old.Instance != h.Instance && state == HostSilent && old.Version == f.Current && h.Version != f.Current
		return replaced && !awaited || now.Sub(old.SeenAt).Abs() > hostKept
	})
	// The list is in the order of the reports, so the first that has gone is the oldest.
	if len(f.Hosts) >= maxHosts {
		gone := slices.IndexFunc(f.Hosts, func(old Host) bool { return !old.live(now) })
		if gone < 0 {
			return false
		}
		f.Hosts = slices.Delete(f.Hosts, gone, gone+1)
	}
	f.Hosts = append(f.Hosts, h)
	return true
}

// Serves reports whether a live host has the current version. It is false for nil.
func (f *Fleet) Serves(now time.Time) bool {
	return f != nil && slices.ContainsFunc(f.Hosts, func(h Host) bool { return h.live(now) && h.Version == f.Current && h.Version != "" })
}

// mayBeRestarting reports whether a host with the current version has only just left.
func (f *Fleet) mayBeRestarting(now time.Time) bool {
	return slices.ContainsFunc(f.Hosts, func(h Host) bool { return h.Version == f.Current && now.Sub(h.ranUntil) < steadyAfter })
}

// adopt makes a new version current. That may be the cure for the hosts that have gone.
func (f *Fleet) adopt(version string, now time.Time) {
	for i := range f.Hosts {
		if h := &f.Hosts[i]; !h.live(now) {
			h.Fault = ""
		}
	}
	f.makeCurrent(version, now)
}

// fallBack returns to the latest version that a steady host has. A rollback stops its
// hosts or gives them another file. If they only fell silent, jobs may be lost by accident.
func (f *Fleet) fallBack(now time.Time) {
	for _, version := range f.versions {
		if !slices.ContainsFunc(f.Hosts, func(h Host) bool { return h.Version == version && h.steady(now) }) {
			continue
		}
		for i := range f.Hosts {
			if h := &f.Hosts[i]; h.Version == f.Current && h.State == HostRunning {
				h.Fault = "it fell silent, and no other host has its version of the crontab, so an earlier one is in force again"
			}
		}
		f.makeCurrent(version, now)
		return
	}
}

func (f *Fleet) makeCurrent(version string, now time.Time) {
	f.Current, f.Generation = version, max(Micros(now), f.Generation+1)
	versions := []string{version}
	for i, old := range f.versions {
		if old != version && (i < versionsKept || slices.ContainsFunc(f.Hosts, func(h Host) bool { return h.Version == old })) {
			versions = append(versions, old)
		}
	}
	f.versions = versions
}

func (f *Fleet) noteDifferences(now time.Time) {
	for i := range f.Hosts {
		switch h := &f.Hosts[i]; {
		case h.Version == f.Current:
			h.differsSince = time.Time{}
		case h.State == HostRunning:
			h.differsSince = cmp.Or(h.differsSince, now)
		}
	}
}

// FleetTrouble says what is wrong with a group's hosts, or nothing. It goes by the
// last report, so it stands until a host reports that it is over.
func (r *Record) FleetTrouble() string {
	if r.Fleet == nil {
		return ""
	}
	var differing []string
	for _, h := range r.Fleet.Hosts {
		switch {
		case h.Fault != "" && r.WrittenAt.Sub(h.SeenAt) < patience:
			return h.Name + ": " + h.Fault
		case !h.differsSince.IsZero() && h.ranUntil.Sub(h.differsSince) >= patience && r.WrittenAt.Sub(h.ranUntil) < patience:
			differing = append(differing, h.Name)
		}
	}
	if differing == nil {
		return ""
	}
	slices.Sort(differing)
	return "for over ten minutes, " + strings.Join(differing[:min(len(differing), 3)], ", ") + " has not had the current crontab. " +
		"Finish the rollout, or if these are two crontabs, give each a group of its own"
}

// hasZone reports whether a listed host reads schedules in that zone.
func (f *Fleet) hasZone(zone string) bool {
	return slices.ContainsFunc(f.Hosts, func(h Host) bool { return h.Zone == zone })
}
