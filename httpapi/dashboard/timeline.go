package dashboard

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// maxLanes keeps the timeline short where every term has a holder of its own.
	maxLanes = 8
	// narrowest is the least width of a bar, in percent.
	narrowest = 0.1
)

type timeline struct {
	Lanes []lane
	// Legend has the outcomes that occur.
	Legend   []word
	From, To time.Time
}

// lane is one holder's terms, or one job's runs. The last may be shared, and then has no Name.
type lane struct {
	Name string
	Bars []bar
}

// bar is a term, placed in percent of the timeline.
type bar struct {
	X, Width    float64
	Tone, Label string
}

// Quarters are the times on the axis, from its start to its end.
func (t timeline) Quarters() (times []time.Time) {
	for i := range 5 {
		times = append(times, t.From.Add(t.To.Sub(t.From)/4*time.Duration(i)))
	}
	return times
}

// add puts a bar under those that the lane has, which are later.
func (t *timeline) add(lane int, from, to time.Time, outcome word, label string) {
	percent := func(at time.Time) float64 {
		return min(max(100*float64(at.Sub(t.From))/float64(max(t.To.Sub(t.From), time.Millisecond)), 0), 100)
	}
	width := max(percent(to)-percent(from), narrowest)
	t.Lanes[lane].Bars = slices.Insert(t.Lanes[lane].Bars, 0, bar{round(min(percent(from), 100-width)), round(width), outcome.Tone, label})
	t.Legend = withWord(t.Legend, outcome)
}

func round(x float64) float64 { return math.Round(100*x) / 100 }

// withWord keeps a legend sorted, so that it stays put while the page refreshes.
func withWord(legend []word, w word) []word {
	i, found := slices.BinarySearchFunc(legend, w, func(a, b word) int { return cmp.Compare(a.Text, b.Text) })
	if found {
		return legend
	}
	return slices.Insert(legend, i, w)
}

// newTimeline lays out a lease's ended terms, given newest first, and the open one.
func newTimeline(r *row, terms []rules.Ended) timeline {
	terms = r.withOpenTerm(terms)
	if len(terms) == 0 {
		return timeline{}
	}
	t := timeline{From: terms[len(terms)-1].AcquiredAt, To: r.Now}
	for _, term := range terms {
		i := slices.IndexFunc(t.Lanes, func(l lane) bool { return l.Name == term.Holder })
		if i < 0 {
			if len(t.Lanes) < maxLanes {
				t.Lanes = append(t.Lanes, lane{Name: term.Holder})
			} else if len(t.Lanes) == maxLanes {
				t.Lanes = append(t.Lanes, lane{})
			}
			i = len(t.Lanes) - 1
		}
		t.add(i, term.AcquiredAt, term.EndedAt, r.Outcome(term), r.describe(term))
	}
	return t
}

// newDay lays out the last day, with a lane for each job that ran in it.
func newDay(jobs []*row, histories [][]rules.Ended) (timeline, overlap) {
	t := timeline{From: jobs[0].Now.Add(-day), To: jobs[0].Now}
	var edges []edge
	for i, job := range jobs {
		runs := slices.DeleteFunc(job.withOpenTerm(slices.Clone(histories[i])), func(run rules.Ended) bool { return run.EndedAt.Before(t.From) })
		if len(runs) == 0 {
			continue
		}
		t.Lanes = append(t.Lanes, lane{Name: job.Name})
		for _, run := range runs {
			t.add(len(t.Lanes)-1, run.AcquiredAt, run.EndedAt, job.Outcome(run), job.describe(run))
			if lasted(run) > 0 {
				edges = append(edges, edge{run.AcquiredAt, true, job.Name}, edge{run.EndedAt, false, job.Name})
			}
		}
		if len(runs) >= rules.HistoryKept {
			t.add(len(t.Lanes)-1, t.From, runs[len(runs)-1].AcquiredAt, word{"unknown", "not kept"}, "Only the last 100 runs are kept")
		}
	}
	return t, busiest(edges)
}

// edge is the start or the end of a run.
type edge struct {
	at     time.Time
	starts bool
	job    string
}

// overlap is jobs that ran together.
type overlap struct {
	At   time.Time
	Jobs []string
}

// busiest is the latest time at which the most jobs ran.
func busiest(edges []edge) (most overlap) {
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Or(a.at.Compare(b.at), trueFirst(!a.starts, !b.starts)) })
	var running []string
	for _, e := range edges {
		if !e.starts {
			running = slices.DeleteFunc(running, func(job string) bool { return job == e.job })
		} else if running = append(running, e.job); len(running) >= len(most.Jobs) {
			most = overlap{e.at, slices.Sorted(slices.Values(running))}
		}
	}
	return most
}
