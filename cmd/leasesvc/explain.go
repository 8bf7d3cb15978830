package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// exitCodeOf gives an error from the SDK the exit code of its kind.
func exitCodeOf(err error) int {
	if exit, chosen := errors.AsType[*exitError](err); chosen {
		return exit.code
	}
	problem, answered := errors.AsType[*leasesvc.Error](err)
	switch {
	case errors.Is(err, leasesvc.ErrInvalid):
		return exitUsage
	case errors.Is(err, leasesvc.ErrDenied):
		return exitRefused
	case errors.Is(err, leasesvc.ErrHeld), errors.Is(err, leasesvc.ErrTickTaken), errors.Is(err, leasesvc.ErrDone):
		return exitHeld
	case errors.Is(err, leasesvc.ErrLost):
		return exitLost
	case errors.Is(err, leasesvc.ErrNotFound), answered && problem.Code == "conflict":
		return exitFailure
	case errors.Is(err, leasesvc.ErrUnavailable), answered: // such as a full queue
		return exitUnavailable
	}
	return exitFailure
}

// ofLease puts the lease's name before a message, once: the SDK's errors name it too.
func ofLease(name, message string) string {
	return name + ": " + strings.ReplaceAll(message, fmt.Sprintf("lease %q: ", name), "")
}

func sayOfLease(cmd *cobra.Command, name, message string) {
	fmt.Fprintln(cmd.ErrOrStderr(), "leasesvc:", printable(ofLease(name, message)))
}

// explain rewords a refusal for someone at a shell. The server's own detail is
// advice to a program, and leaves the holder and the reason to other fields.
func explain(err error) error {
	problem, answered := errors.AsType[*leasesvc.Error](err)
	switch {
	case !answered:
		return err
	case errors.Is(problem, leasesvc.ErrHeld):
		return errors.New(whyHeld(problem))
	case errors.Is(problem, leasesvc.ErrTickTaken):
		return errors.New(whyTaken(problem))
	case errors.Is(problem, leasesvc.ErrDone):
		return errors.New(whyDone(problem))
	case errors.Is(problem, leasesvc.ErrLost):
		return errors.New(whyLost(problem))
	case problem.Code == "conflict":
		return errors.New(problem.Detail)
	}
	return err
}

func whyHeld(refusal *leasesvc.Error) string {
	switch lease := refusal.Lease; {
	case refusal.Reason == "done":
		return "the name was for one use with --once, and that is done"
	case refusal.Reason == "full":
		return "every slot is held, or reserved for the queue"
	case refusal.Reason == "slots_held":
		return "some of the name's slots are held"
	case refusal.Reason == "name_held":
		return "the name that this slot belongs to is held"
	case lease != nil && lease.Paused != nil:
		return "the lease is paused " + pauseOf(lease.Paused)
	case lease != nil && lease.State != leasesvc.StateFree:
		return fmt.Sprintf("the lease is held by %s (epoch %d, acquired %s)", lease.Holder, lease.Epoch, relative(lease.AcquiredAt))
	case lease != nil && !lease.AvailableAt.IsZero():
		return "the lease is kept back until " + clock(lease.AvailableAt)
	}
	return "the lease is reserved for its queue"
}

func whyDone(refusal *leasesvc.Error) string {
	if refusal.Checkpoint == "" {
		return "it is done already"
	}
	return "it is done already, with the checkpoint " + excerpt(refusal.Checkpoint)
}

func whyTaken(refusal *leasesvc.Error) string {
	tick := "the tick of " + clock(refusal.Tick)
	switch lease := refusal.Lease; {
	case refusal.Reason == "paused" && lease != nil && lease.Paused != nil:
		return tick + " is not run, because the lease is paused " + pauseOf(lease.Paused)
	case refusal.Reason == "outdated":
		return tick + " is not run, because the group's current crontab lacks this line"
	case datedInFuture(refusal):
		return tick + " is refused, because the last one is dated in the future: the database's clock was wrong, and the job will not run until 'leasesvc recover' clears that"
	}
	return tick + " is taken" + map[string]string{
		"succeeded":  ": it has succeeded",
		"starting":   ": another holder is starting it",
		"running":    ": it is running",
		"failed":     ": it failed, and 'leasesvc retry' would allow another attempt",
		"revoked":    ": it was revoked, and 'leasesvc retry' would allow another attempt",
		"superseded": ": a later one has begun",
		"paused":     ": it fell in a pause",
	}[refusal.Reason]
}

func datedInFuture(refusal *leasesvc.Error) bool {
	return refusal.Lease != nil && refusal.Lease.Trouble == leasesvc.TroubleFuture
}

func whyLost(refusal *leasesvc.Error) string {
	lease := cmp.Or(refusal.Lease, &leasesvc.Lease{})
	switch refusal.Reason {
	case "unknown":
		return "no current or recent term matches, so it is lost or never began"
	case "revoked", "preempted":
		reason := lease.RevokeReason
		if last := lease.Previous; lease.State != leasesvc.StateRevoked && last != nil && last.Outcome == refusal.Reason {
			reason = last.Reason
		}
		if reason != "" {
			return fmt.Sprintf("the term was %s (%s)", refusal.Reason, reason)
		}
		return "the term was " + refusal.Reason
	}
	return fmt.Sprintf("the term is over (%s)", refusal.Reason)
}
