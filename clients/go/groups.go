package leasesvc

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// Group is the hosts that run one crontab.
type Group struct {
	// Version is that of the current crontab, which alone declares and retires jobs.
	Version string `json:"version,omitzero"`
	// Trouble says why the group needs attention. It is empty if all is well.
	Trouble string `json:"trouble,omitzero"`
	Hosts   []Host `json:"hosts"`
	// Undeclared has the digests of the current crontab's jobs that have no Schedule.
	Undeclared []string `json:"undeclared,omitzero"`
	// Due lists the runs that the caller of [Client.Report] should start now.
	Due []Due `json:"due,omitzero"`
	// Clock is the database's. It is zero if a proxy has dropped the header Lease-Clock.
	Clock time.Time `json:"-"`
}

// Host is one daemon, as it last reported.
type Host struct {
	Host string `json:"host"`
	// State is running, draining, stopped or silent.
	State   string    `json:"state"`
	Version string    `json:"version,omitzero"`
	Current bool      `json:"current"`
	SeenAt  time.Time `json:"seen_at"`
	// Fault is often why its latest crontab would not load.
	Fault string `json:"fault,omitzero"`
}

// Due is a run that was missed, retried or triggered. Its fields are for [Options].
type Due struct {
	Name      string    `json:"name"`
	Tick      time.Time `json:"tick,omitzero"`
	Triggered bool      `json:"triggered,omitzero"`
	TTLMillis int64     `json:"ttl_ms"`
}

// HostReport is what a scheduler tells the service every 10 s.
type HostReport struct {
	Host string
	// Instance is a random word that is new at each start.
	Instance string
	// State is running, draining or stopped.
	State          string
	Version, Fault string
	// Zone is the host's own time zone.
	Zone string
	Jobs []CrontabJob
}

// CrontabJob is one line of a [HostReport]. One with no Schedule is neither declared nor retired.
type CrontabJob struct {
	Name    string `json:"name"`
	Line    int    `json:"line,omitzero"`
	Program string `json:"program,omitzero"`
	// Digest changes with any edit of the line, and CommandDigest only with what it runs.
	Digest        string `json:"digest,omitzero"`
	CommandDigest string `json:"command_digest,omitzero"`

	Schedule        string `json:"schedule,omitzero"`
	Timezone        string `json:"timezone,omitzero"`
	DefaultTimezone string `json:"default_timezone,omitzero"`
	// CatchUp and Late are durations, such as "90s".
	CatchUp  string `json:"catch_up,omitzero"`
	Late     string `json:"late,omitzero"`
	Failures int    `json:"failures,omitzero"`
}

// Group reads the hosts of a crontab. It returns [ErrNotFound] if none has reported.
func (c *Client) Group(ctx context.Context, name string) (group Group, err error) {
	err = c.retrier().callOn(ctx, name, get(groupPath(name), nil, intoGroup(&group)))
	return group, err
}

// Report is for schedulers, such as `leasesvc cron run`. It says which crontab a
// host has, and if that is the group's current one, declares and retires jobs to match.
func (c *Client) Report(ctx context.Context, name string, r HostReport) (group Group, err error) {
	host := fields{}.text("host", r.Host).text("instance", r.Instance).text("state", r.State).
		text("version", r.Version).text("fault", r.Fault).text("zone", r.Zone)
	jobs, _ := json.Marshal(map[string][]CrontabJob{"jobs": append([]CrontabJob{}, r.Jobs...)}) // texts and numbers cannot fail
	err = c.retrier().callOn(ctx, name, &request{
		method: http.MethodPost, path: groupPath(name) + "/report?" + host.form(), contentType: jsonType, body: string(jobs), accept: intoGroup(&group),
	})
	return group, err
}

func groupPath(name string) string { return "/groups/" + url.PathEscape(name) }

func intoGroup(out *Group) func(*reply) bool {
	return withClock(&out.Clock, into(out, func(g *Group) bool { return g.Hosts != nil }))
}
