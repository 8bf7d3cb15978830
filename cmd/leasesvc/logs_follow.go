package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

const (
	followEvery = time.Second
	// followOutage is how long an outage is outlasted: as long as a scheduled run may survive it.
	followOutage = 3 * time.Minute
	// lastOutputWithin is how long the output of an ended term must stay the same. The
	// last save comes after the release, and nothing tells it from an earlier one.
	lastOutputWithin = 3 * time.Second
	// anchorSize is how much of a save must be found in the one before, to count as its sequel.
	anchorSize = 256
)

// A follower prints the output of one term, from saves that each hold its end.
type follower struct {
	*call
	epoch int64
	// latest has the epoch 0 until something has been saved.
	latest leasesvc.Output
	// printed is the part of a save that has been printed.
	printed string
}

// followTriggered follows the run that a trigger has asked for, which comes after that epoch.
func (c *call) followTriggered(ctx context.Context, after int64) error {
	c.say("waiting for the triggered run to start")
	for ; ; time.Sleep(followEvery) {
		lease, err := c.client.Get(ctx, c.name)
		switch {
		case err != nil:
			return err
		case lease.TriggerWaiting || lease.Unconfirmed:
		case lease.Epoch == after:
			return errors.New("the trigger was dropped before any host started it")
		default:
			return (&follower{call: c, epoch: lease.Epoch}).follow(ctx)
		}
	}
}

func (f *follower) follow(ctx context.Context) error {
	f.say(fmt.Sprintf("following the output of epoch %d", f.epoch))
	answeredAt, activeAt := time.Now(), time.Now()
	for away := false; ; time.Sleep(followEvery) {
		active, err := f.look(ctx)
		if errors.Is(err, leasesvc.ErrUnavailable) && time.Since(answeredAt) < followOutage {
			if !away {
				f.say("still trying: " + err.Error())
			}
			away = true
			continue
		}
		switch {
		case err != nil:
			return err
		case active, away: // an outage holds up the last save too
			activeAt = time.Now()
		case time.Since(activeAt) < lastOutputWithin:
		case f.latest.Epoch == 0:
			return fmt.Errorf("epoch %d has ended, and no output of it is kept; only runs with --keep-output have any", f.epoch)
		default:
			defer f.sayOutcome(ctx)
			return f.print(f.latest.Text)
		}
		away, answeredAt = false, time.Now()
	}
}

// sayOutcome keeps a failed run from passing for a success, since the output may not tell.
func (f *follower) sayOutcome(ctx context.Context) {
	terms, _ := f.client.History(ctx, f.name, 0)
	if i := slices.IndexFunc(terms, func(t leasesvc.EndedTerm) bool { return t.Epoch == f.epoch }); i >= 0 {
		outcome := endOf(&terms[i])
		if code := terms[i].ExitCode; code != nil {
			outcome += fmt.Sprint(", with exit code ", *code)
		}
		f.say(fmt.Sprintf("epoch %d has ended: %s", f.epoch, outcome))
	}
}

// look prints the whole lines that are new. It reports whether the term runs or its output has changed.
func (f *follower) look(ctx context.Context) (active bool, err error) {
	lease, err := f.client.Get(ctx, f.name)
	if err != nil && !errors.Is(err, leasesvc.ErrNotFound) {
		return false, err
	}
	running := runningEpoch(lease) == f.epoch
	output, err := f.client.Output(ctx, f.name, f.epoch)
	switch {
	case errors.Is(err, leasesvc.ErrNotFound), err == nil && output == f.latest:
		return running, nil
	case err != nil:
		return false, err
	}
	f.latest = output
	return true, f.print(output.Text[:strings.LastIndexByte(output.Text, '\n')+1])
}

func (f *follower) print(text string) error {
	if text == "" {
		return nil
	}
	news, missed := sequel(f.printed, text, f.latest.Truncated)
	if missed {
		f.say("a stretch of the output is missing here, since only its last 16 KiB are kept")
	}
	f.printed = text
	_, err := io.WriteString(f.cmd.OutOrStdout(), printableLines(news))
	return err
}

// sequel returns what a save adds to the whole lines that were printed of the one
// before. Should the two differ, as when more has been masked, it repeats from that line.
func sequel(printed, text string, truncated bool) (news string, missed bool) {
	if truncated {
		if printed = overlap(printed, text); printed == "" {
			return text, true
		}
	}
	same := 0
	for line := range strings.Lines(printed) {
		if !strings.HasPrefix(text[same:], line) {
			break
		}
		same += len(line)
	}
	return text[same:], false
}

// overlap returns the end of the earlier text from where the later begins, or nothing.
// In output that only repeats itself, it cannot tell new lines from old.
func overlap(earlier, later string) string {
	anchor := later[:min(len(later), anchorSize)]
	first := strings.Index(earlier, anchor)
	if first < 0 {
		return ""
	}
	for at := first; at <= len(earlier)-len(anchor); at++ {
		if strings.HasPrefix(later, earlier[at:]) {
			return earlier[at:]
		}
	}
	return earlier[first:]
}

// runningEpoch is 0 if no term runs.
func runningEpoch(lease leasesvc.Lease) int64 {
	if lease.State == leasesvc.StateFree {
		return 0
	}
	return lease.Epoch
}
