package dashboard

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// stripTerms is how many terms a line of the list shows.
	stripTerms = 12
	// fewestColumns keeps the columns of a new job's chart from being huge.
	fewestColumns = 20
	// lowestColumn is the least height of a column, in percent.
	lowestColumn = 3
)

// column is a term in a chart, placed in percent of it.
type column struct {
	X, Y, Width, Height float64
	Tone, Label         string
}

// newColumn stands in one of so many places, which are counted from the right.
func (r *row) newColumn(term rules.Ended, place, places int, height float64) column {
	step := 100 / float64(places)
	return column{
		X: round(100 - (float64(place)+0.9)*step), Width: round(0.8 * step), Y: round(100 - height), Height: round(height),
		Tone: r.Outcome(term).Tone, Label: r.describe(term),
	}
}

// strip is a lease's latest terms at a glance.
type strip struct {
	Columns []column
	Summary string
}

// newStrip makes failures tall, so that they do not differ by colour alone.
func newStrip(r *row, terms []rules.Ended) strip {
	terms = r.withOpenTerm(terms)
	var s strip
	failures := 0
	for i, term := range terms[:min(len(terms), stripTerms)] {
		height := 55.0
		if term.Failure() {
			height = 100
			failures++
		}
		s.Columns = append(s.Columns, r.newColumn(term, i, stripTerms, height))
	}
	s.Summary = fmt.Sprintf("Failures in the last %d: %d", len(s.Columns), failures)
	return s
}

// durations is the chart of how long a job's runs took, the newest on the right.
type durations struct {
	Columns []column
	Legend  []word
	// Longest is the top of the chart.
	Longest time.Duration
	From    time.Time
}

func newDurations(r *row, terms []rules.Ended) durations {
	terms = r.withOpenTerm(terms)
	if len(terms) == 0 {
		return durations{}
	}
	d := durations{From: terms[len(terms)-1].AcquiredAt, Longest: time.Millisecond}
	for _, term := range terms {
		d.Longest, d.Legend = max(d.Longest, lasted(term)), withWord(d.Legend, r.Outcome(term))
	}
	for i, term := range terms {
		height := max(100*float64(lasted(term))/float64(d.Longest), lowestColumn)
		d.Columns = append(d.Columns, r.newColumn(term, i, max(len(terms), fewestColumns), height))
	}
	return d
}

// usualLength is the median of the successes among the terms that a strip shows, so that all pages agree. It is 0 without any.
func usualLength(terms []rules.Ended) time.Duration {
	var successes []time.Duration
	for _, term := range terms[:min(len(terms), stripTerms)] {
		if term.Outcome == rules.Released && term.ExitCode == 0 {
			successes = append(successes, max(lasted(term), time.Millisecond))
		}
	}
	if slices.Sort(successes); successes == nil {
		return 0
	}
	return successes[len(successes)/2]
}
