package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// A LockError says that the job's lock was refused for good, or lost.
type LockError struct {
	Name string
	// Err is not unwrapped, or it would pass for news of the job's own lease.
	Err error
}

func (e *LockError) Error() string { return fmt.Sprintf("%s: %v", e.Summary(), e.Err) }

// Summary says what happened, without the cause.
func (e *LockError) Summary() string {
	if errors.Is(e.Err, leasesvc.ErrLost) {
		return fmt.Sprintf("the lock %q was lost while the command ran", e.Name)
	}
	return fmt.Sprintf("the lock %q was refused", e.Name)
}

// Code is the exit code. It is never that of a skip, since no host will do better.
func (e *LockError) Code() int {
	switch {
	case errors.Is(e.Err, leasesvc.ErrLost):
		return ExitLost
	case errors.Is(e.Err, leasesvc.ErrDenied):
		return exitDenied
	case errors.Is(e.Err, leasesvc.ErrInvalid):
		return exitInvalid
	}
	return exitUnavailable
}

// A tenure is the terms that a command runs under.
type tenure struct {
	own  *leasesvc.Term
	lock *leasesvc.Term // nil without a lock
}

// lost is nil while both terms last.
func (t tenure) lost() error {
	if t.lock == nil {
		return t.own.Err()
	}
	return cmp.Or(t.own.Err(), t.lock.Err())
}

// deadline is the earlier of the two terms'. Either channel says that it may have moved.
func (t tenure) deadline() (deadline time.Time, ownMoved, lockMoved <-chan struct{}) {
	deadline, ownMoved = t.own.Deadline()
	if t.lock == nil {
		return deadline, ownMoved, nil
	}
	lockDeadline, lockMoved := t.lock.Deadline()
	if lockDeadline.Before(deadline) {
		deadline = lockDeadline
	}
	return deadline, ownMoved, lockMoved
}

// runUnderLock is runCommand with a wait for the lock before it. That is a campaign,
// which outlasts outages, a full queue and a loss before the start.
func (j *job) runUnderLock(ctx context.Context, own *leasesvc.Term) (record leasesvc.Result, err error) {
	options := leasesvc.Options{Holder: own.Lease().Holder, TTL: j.Options.TTL, RenewEvery: j.Options.RenewEvery, OnError: j.report.Retrying}
	campaign, endCampaign := context.WithCancel(ctx)
	defer endCampaign()
	lockErr := j.client.Campaign(campaign, j.Lock, options, func(ctx context.Context, lock *leasesvc.Term) error {
		lock.SetResult(leasesvc.Result{Succeeded: true}) // how the command ends is the job's affair
		held := tenure{own, lock}
		if record, err = j.runCommand(ctx, held); j.ending != nil {
			endCampaign() // a command that has started is not started again
			// A signal while the lock is being released must not undo a success.
			record.Succeeded = record.Succeeded || record.ExitCode == 0 && held.lost() == nil
		}
		return err
	})
	switch {
	case j.ending == nil && ctx.Err() != nil:
		return record, context.Cause(ctx)
	case j.ending == nil && err != nil && errors.Is(lockErr, err):
		return record, err
	case j.ending == nil:
		return record, &LockError{j.Lock, lockErr}
	case errors.Is(context.Cause(campaign), leasesvc.ErrLost): // the job's own lease, which tells of that itself
	case errors.Is(lockErr, leasesvc.ErrLost):
		lost := &LockError{j.Lock, lockErr}
		j.ending = &Ending{ExitLost, lost}
		record.ExitCode, record.Note = cmp.Or(record.ExitCode, ExitLost), lost.Summary()
	case errors.Is(lockErr, leasesvc.ErrUnreleased):
		j.ending.Err = cmp.Or(j.ending.Err, fmt.Errorf("the lock %q was not released, and is held until it expires", j.Lock))
	}
	return record, nil
}
