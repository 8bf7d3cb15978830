package httpapi

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// The routes for the hosts that run a crontab.

var (
	reportFields = []string{"host", "instance", "state", "version", "fault", "zone"}
	jobFields    = []string{"name", "digest", "command_digest", "line", "program", "schedule", "timezone", "default_timezone", "catch_up", "late", "failures"}

	digest = regexp.MustCompile(`^[\w-]{1,32}$`)
)

// maxReportBody has room for maxEntries jobs with the longest names and schedules.
const maxReportBody = 2 << 20

func parseDigest(s string) (string, error) {
	if !digest.MatchString(s) {
		return "", errors.New("must be 1 to 32 letters, digits, - or _")
	}
	return s, nil
}

func parseHostState(s string) (rules.HostState, error) {
	if state := rules.HostState(s); state == rules.HostRunning || state == rules.HostDraining || state == rules.HostStopped {
		return state, nil
	}
	return "", errors.New("must be running, draining or stopped")
}

// takeGroup forgives a final slash, with which alerts and lists name a group.
func (x *exchange) takeGroup() (string, error) {
	group, err := url.PathUnescape(chi.URLParam(x.r, "group"))
	if group = strings.TrimSuffix(group, "/"); err == nil {
		err = cmp.Or(text.Name(group), text.Name(rules.GroupRow(group)))
	}
	if err != nil {
		return "", invalid("group", err.Error())
	}
	return group, x.mayUse(rules.GroupRow(group))
}

func (a *api) group(x *exchange) error {
	group, err := x.takeGroup()
	if err = cmp.Or(err, a.read(x, nil).check()); err != nil {
		return err
	}
	st, err := a.Service.Group(x.r.Context(), group)
	return x.replyGroup(st, nil, err)
}

// report has the host's fields in the query, and its jobs in the body.
func (a *api) report(x *exchange) error {
	group, err := x.takeGroup()
	if err != nil {
		return err
	}
	in := &input{known: reportFields}
	in.form(x.r.URL.RawQuery)
	in.require("host")
	in.require("instance")
	host := rules.Host{
		Name:     get(in, "host", "", parseLabel),
		Instance: get(in, "instance", "", parseDigest),
		State:    get(in, "state", rules.HostRunning, parseHostState),
		Version:  get(in, "version", "", parseDigest),
		Fault:    get(in, "fault", "", freeText(rules.MaxFault)),
		Zone:     get(in, "zone", "", parseLabel),
	}
	if err := in.check(); err != nil {
		return err
	}
	crontab, err := a.readCrontab(x, group)
	if err == nil {
		err = x.reserve(int64(len(crontab.Jobs)) * leaseBytes)
	}
	if err != nil {
		return err
	}
	return x.replyGroup(a.Service.Report(x.r.Context(), host, crontab))
}

func (a *api) readCrontab(x *exchange, group string) (crontab rules.Crontab, err error) {
	body, err := x.body(maxReportBody)
	if err != nil {
		return crontab, err
	}
	entries, err := parseEntries("", body, "jobs", jobFields)
	crontab.Group = group
	seen := map[string]bool{}
	for i := range entries {
		in := &entries[i]
		job := in.crontabJob()
		inGroup := strings.HasPrefix(job.Name, rules.GroupRow(group)) && job.Name != rules.GroupRow(group)
		if job.Schedule != nil && !inGroup || seen[job.Name] {
			in.fail(invalid("name", "must begin with the group and a slash, and be that of no other job"))
		}
		if in.err != nil {
			in.err.Detail = "Job " + strconv.Itoa(i+1) + ": " + in.err.Detail
			return crontab, in.err
		}
		seen[job.Name], crontab.Jobs = true, append(crontab.Jobs, job)
	}
	return crontab, err
}

func (in *input) crontabJob() rules.Declare {
	in.require("name")
	in.require("digest")
	job := rules.Declare{
		Name:    get(in, "name", "", parseName),
		CatchUp: get(in, "catch_up", rules.DefaultCatchUp, values.UpToAYear),
		Line: rules.Line{
			Number:   get(in, "line", 0, values.IntegerIn(1, 1<<30)),
			Program:  get(in, "program", "", parseLabel),
			Digest:   get(in, "digest", "", parseDigest),
			Command:  get(in, "command_digest", "", parseDigest),
			Late:     get(in, "late", 0, values.LongSpan),
			Failures: get(in, "failures", 0, values.Failures),
		},
	}
	if job.Schedule, job.Timezone = in.schedule(); job.Schedule != nil {
		in.require("command_digest")
	}
	return job
}

type groupReply struct {
	Version    string      `json:"version,omitzero"`
	Trouble    string      `json:"trouble,omitzero"`
	Hosts      []hostReply `json:"hosts"`
	Undeclared []string    `json:"undeclared,omitempty"`
	Due        []dueReply  `json:"due,omitzero"`
}

type hostReply struct {
	Host    string          `json:"host"`
	State   rules.HostState `json:"state"`
	Version string          `json:"version,omitzero"`
	Current bool            `json:"current"`
	SeenAt  time.Time       `json:"seen_at"`
	Fault   string          `json:"fault,omitzero"`
}

func (x *exchange) replyGroup(st rules.Status, due []rules.Status, err error) error {
	if err != nil {
		return err
	}
	reply := groupReply{Version: st.Fleet.Current, Trouble: st.FleetTrouble(), Undeclared: st.Fleet.Undeclared}
	for _, h := range st.Fleet.Hosts {
		current := h.Version != "" && h.Version == reply.Version
		reply.Hosts = append(reply.Hosts, hostReply{h.Name, h.StateAt(st.Now), h.Version, current, h.SeenAt.UTC().Truncate(time.Millisecond), h.Fault})
	}
	slices.SortStableFunc(reply.Hosts, func(a, b hostReply) int { return strings.Compare(a.Host, b.Host) })
	for _, job := range due {
		reply.Due = append(reply.Due, dueReplyOf(job))
	}
	x.tellClock(st.Now)
	return x.replyJSON(nil, reply)
}
