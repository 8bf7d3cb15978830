package dashboard

import (
	"context"
	"net/http"
	"strings"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const shownInQueue = 20

type leasePage struct {
	frame
	Row *row
	// Repair says what to do about a row that cannot be read.
	Repair string
	Front  []rules.Candidate
	Behind int
	Terms  []rules.Ended
	Output shownOutput

	// Hosted says that a live host would start the job when asked.
	Hosted    bool
	Durations durations
	Gaps      gaps
	// Timeline is for a lease that is no job.
	Timeline timeline
}

// Lease draws one lease with its queue, its terms and their output. An epoch chooses the output.
func (v Visit) Lease(s *lease.Service, name string, outputEpoch int64) error {
	page := leasePage{frame: frame{v, name, true}}
	st, err := s.Get(v.R.Context(), name)
	if refusal := rules.RefusalOf(err); refusal != nil && refusal.Code == rules.Unreadable {
		page.Row, page.Repair, err = v.newRow(refusal.Lease), refusal.Detail, nil
	} else if err == nil && st.Fleet != nil && st.Epoch == 0 && st.Paused == nil { // an alert about a crontab links here
		return v.Group(s, strings.TrimSuffix(name, "/"), 1)
	} else if err == nil {
		if !v.MayCampaign {
			hidden := *st.Record
			hidden.Checkpoint, st.Record = "", &hidden
		}
		page.Row = v.newRow(st)
		err = page.fill(v.R.Context(), s, outputEpoch)
	}
	if err != nil {
		return err
	}
	return render(v, http.StatusOK, "lease.html", page)
}

func (p *leasePage) fill(ctx context.Context, s *lease.Service, outputEpoch int64) error {
	r := p.Row
	histories, err := s.Histories(ctx, []rules.Status{r.Status}, rules.HistoryKept)
	if err != nil {
		return err
	}
	p.Terms = r.endedBefore(histories[0])
	r.Usual, r.slotsInUse = usualLength(p.Terms), new(len(r.Slots))
	shown := min(len(r.Queue), shownInQueue)
	p.Front, p.Behind = r.Queue[:shown], len(r.Queue)-shown
	if r.IsJob() {
		p.Durations, p.Gaps = newDurations(r, p.Terms), findGaps(r, p.Terms)
	} else {
		p.Timeline = newTimeline(r, p.Terms)
	}
	if p.Hosted, err = s.Hosted(ctx, r.Status); err != nil || !p.MayCampaign {
		return err
	}
	p.Output, err = readOutput(ctx, s, r, p.Terms, outputEpoch)
	return err
}
