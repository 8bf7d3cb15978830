package dashboard

import (
	"context"
	"net/http"
	"strconv"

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

	// A job has the first two, and any other lease has the timeline.
	Durations durations
	Missed    missedTicks
	Timeline  timeline
}

// Lease draws one lease with its queue, its terms and their output.
func (v Visit) Lease(s *lease.Service, name string) error {
	page := leasePage{frame: frame{v, name, true}}
	st, err := s.Get(v.R.Context(), name)
	if refusal := rules.RefusalOf(err); refusal != nil && refusal.Code == rules.Unreadable {
		page.Row, page.Repair, err = v.newRow(refusal.Lease), refusal.Detail, nil
	} else if err == nil {
		if !v.MayCampaign {
			hidden := *st.Record
			hidden.Checkpoint, st.Record = "", &hidden
		}
		page.Row = v.newRow(st)
		err = page.fill(v.R.Context(), s)
	}
	if err != nil {
		return err
	}
	return render(v, http.StatusOK, "lease.html", page)
}

func (p *leasePage) fill(ctx context.Context, s *lease.Service) error {
	r := p.Row
	terms, err := s.History(ctx, r.Name, rules.HistoryKept)
	if err != nil {
		return err
	}
	p.Terms = r.endedBefore(terms)
	shown := min(len(r.Queue), shownInQueue)
	p.Front, p.Behind = r.Queue[:shown], len(r.Queue)-shown
	if r.IsJob() {
		p.Durations, p.Missed = newDurations(r, p.Terms), findMissedTicks(r, p.Terms)
	} else {
		p.Timeline = newTimeline(r, p.Terms)
	}

	epoch := p.OutputEpoch
	if epoch == 0 && r.Previous != nil {
		epoch = r.Previous.Epoch
	}
	if p.MayCampaign && epoch != 0 {
		p.Output, err = readOutput(ctx, s, r.Name, epoch)
	}
	return err
}

// Form is an empty form for the term that the page shows.
func (p leasePage) Form(action string) shownForm {
	return shownForm{Form{Action: action, Name: p.Row.Name, Epoch: strconv.FormatInt(p.Row.Epoch, 10)}, p.Root, p.Row.Holder}
}
