package httpapi

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/leasesvc/leasesvc/httpapi/internal/attention"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// maxLeaseSeries bounds the leases that get series of their own: this many
// that are scheduled, this many that are expected or paused, and this many in trouble.
const maxLeaseSeries = 500

// leaseGauges are the series that have a lease's name as a label.
type leaseGauges struct {
	overdue, success, exitCode, duration, held, paused, trouble *prometheus.GaugeVec
}

func newLeaseGauges(scrape *prometheus.Registry) leaseGauges {
	gauge := func(name, help string, more ...string) *prometheus.GaugeVec {
		return promauto.With(scrape).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append([]string{"lease"}, more...))
	}
	return leaseGauges{
		overdue:  gauge("leasesvc_lease_overdue", "1 if a scheduled lease has missed a tick, or a run is in the way of one."),
		success:  gauge("leasesvc_lease_last_success_timestamp_seconds", "When a scheduled lease last succeeded; 0 for never."),
		exitCode: gauge("leasesvc_lease_last_exit_code", "The exit code of a job's last run; -1 if it gave none, as when its host died."),
		duration: gauge("leasesvc_lease_last_duration_seconds", "How long a job's last run held the lease."),
		held:     gauge("leasesvc_lease_held", "1 if a lease that must always have a holder has one."),
		paused:   gauge("leasesvc_lease_paused", "1 if the lease is paused."),
		trouble:  gauge("leasesvc_lease_trouble", "Present while the lease is failed, overdue, crontab, future or unreadable. A plain lock that failed has none.", "trouble"),
	}
}

// measureLeases adds the series of the leases with these prefixes.
func (a *api) measureLeases(ctx context.Context, scrape *prometheus.Registry, prefixes []string) error {
	gauges, measured := newLeaseGauges(scrape), map[string]bool{}
	measure := func(leases []rules.Status) {
		for _, st := range leases {
			if !measured[st.Name] && hasSeries(st) {
				measured[st.Name] = true
				gauges.set(st)
			}
		}
	}
	measureSubset := func(subset lease.Subset, name, help string) error {
		leases, more, err := attention.Sample(ctx, a.Service, prefixes, subset, maxLeaseSeries)
		measure(leases)
		setGauge(scrape, name, help, one(more))
		return err
	}
	if err := measureSubset(lease.Scheduled, "leasesvc_scheduled_leases_truncated", "1 if some scheduled leases have no series here."); err != nil {
		return err
	}
	if err := measureSubset(lease.Watched, "leasesvc_watched_leases_truncated", "1 if some expected or paused leases may have no series here."); err != nil {
		return err
	}
	troubled, more, err := attention.Find(ctx, a.Service, prefixes, maxLeaseSeries, hasSeries)
	measure(troubled)
	setGauge(scrape, "leasesvc_troubled_leases_truncated", "1 if some leases in trouble may have no series here.", one(more))
	return err
}

// hasSeries leaves out a plain lock that failed. It may never be taken again, so its alert would never end.
func hasSeries(st rules.Status) bool {
	return attention.IsJob(st) || st.Expectation != nil || st.Paused != nil || st.Trouble() != rules.TroubleFailed
}

func (g leaseGauges) set(st rules.Status) {
	isJob, trouble := attention.IsJob(st), st.Trouble()
	if trouble != "" {
		g.trouble.WithLabelValues(st.Name, string(trouble)).Set(1)
	}
	if trouble == rules.TroubleUnreadable {
		return
	}
	g.paused.WithLabelValues(st.Name).Set(one(st.Paused != nil))
	if st.Schedule != "" {
		g.overdue.WithLabelValues(st.Name).Set(one(st.Overdue()))
		g.success.WithLabelValues(st.Name).Set(float64(rules.Micros(st.LastSuccessAt)) / 1e6)
	}
	if last := st.Previous; isJob && last != nil {
		g.exitCode.WithLabelValues(st.Name).Set(float64(last.ExitCode))
		g.duration.WithLabelValues(st.Name).Set(last.EndedAt.Sub(last.AcquiredAt).Seconds())
	}
	if st.Expectation != nil && st.Expectation.Held {
		g.held.WithLabelValues(st.Name).Set(one(st.State() != rules.StateFree))
	}
}
