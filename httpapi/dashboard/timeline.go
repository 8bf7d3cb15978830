package dashboard

import (
	"math"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// maxLanes keeps the timeline short where every run has a holder of its own.
	maxLanes = 8
	// narrowest is the least width of a bar, in percent.
	narrowest = 0.7
)

type timeline struct {
	Lanes []lane
	// Kinds are the outcomes that occur, for the legend.
	Kinds        []rules.Outcome
	From, Middle time.Time
}

// lane is one holder's terms. The last may be shared, and then has no Holder.
type lane struct {
	Holder string
	Bars   []bar
}

// bar is a term, placed in percent of the timeline.
type bar struct {
	X, Width float64
	Kind     rules.Outcome
	Label    string
}

// newTimeline lays out the ended terms, given newest first, and the open one.
func newTimeline(r *row, terms []rules.Ended) timeline {
	terms = r.withOpenTerm(terms)
	if len(terms) == 0 {
		return timeline{}
	}
	t := timeline{Kinds: outcomes(terms), From: terms[len(terms)-1].AcquiredAt}
	whole := max(r.Now.Sub(t.From), time.Millisecond)
	t.Middle = t.From.Add(whole / 2)
	percent := func(d time.Duration) float64 { return min(max(math.Round(1e4*float64(d)/float64(whole))/100, 0), 100) }

	for _, term := range terms {
		i := slices.IndexFunc(t.Lanes, func(l lane) bool { return l.Holder == term.Holder })
		if i < 0 {
			if len(t.Lanes) < maxLanes {
				t.Lanes = append(t.Lanes, lane{Holder: term.Holder})
			} else if len(t.Lanes) == maxLanes {
				t.Lanes = append(t.Lanes, lane{})
			}
			i = len(t.Lanes) - 1
		}
		width := max(percent(lasted(term)), narrowest)
		// Older bars go underneath.
		t.Lanes[i].Bars = slices.Insert(t.Lanes[i].Bars, 0, bar{
			X: min(percent(term.AcquiredAt.Sub(t.From)), 100-width), Width: width, Kind: term.Outcome, Label: r.describe(term),
		})
	}
	return t
}

// outcomes lists each outcome that occurs, once.
func outcomes(terms []rules.Ended) []rules.Outcome {
	kinds := make([]rules.Outcome, len(terms))
	for i, term := range terms {
		kinds[i] = term.Outcome
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
