package batch

import (
	"cmp"
	"errors"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/fault"
)

const (
	// A write that keeps conflicting has met a row that somebody has locked. Its calls
	// fail after conflictLimit and the slack, which outlast another server's commit.
	conflictLimit = 2400 * time.Millisecond
	// Impatient calls fail sooner, after this many conflicts or this long: one
	// locked row must not cost a client its other terms.
	impatientConflicts = 6
	impatientLimit     = time.Second
)

// Item is one name's part in a round.
type Item struct {
	Name  string
	Calls []*Call // at least one, in order of arrival
	// Retried is set if the name's last round ended in a conflict.
	Retried bool

	backlog  *backlog
	finished bool
}

// Outcome is what a round made of an Item. Calls that it leaves unanswered go into a later round.
type Outcome struct {
	// Answered is how many of the first calls have their final answers.
	Answered int
	// Conflicted is set if the name's write is known not to have landed, and so can be tried again.
	Conflicted bool
	// Err fails all the calls. With Conflicted, it does so only when they run out of tries.
	Err error
}

// settle answers the calls that the outcome is final for. It returns the others,
// and the pause before their next round. That is nothing for a race between
// servers, which the next try decides.
func (it *Item) settle(o Outcome, slack func() time.Duration) (left []*Call, pause time.Duration) {
	for _, c := range it.Calls[:o.Answered] {
		close(c.answered)
	}
	left, l := it.Calls[o.Answered:], it.backlog
	// A lock timeout usually passes, so a batch gets a second try whole.
	l.alone = errors.Is(o.Err, fault.ErrRolledBack) && l.conflicts > 0
	if !o.Conflicted {
		l.conflicts = 0
		for _, c := range left {
			c.conflictedAt = time.Time{}
		}
		return failIf(left, o.Err, func(*Call) bool { return o.Err != nil }), 0
	}
	if l.conflicts++; l.conflicts == 1 {
		l.conflictingSince = time.Now()
	}
	limit := conflictLimit + slack()
	tooLong := time.Since(l.conflictingSince) >= impatientLimit || l.conflicts >= impatientConflicts
	// Each call has the whole limit, since the lock may be about to go as it comes.
	for _, c := range left {
		c.conflictedAt = cmp.Or(c.conflictedAt, time.Now())
	}
	left = failIf(left, cmp.Or(o.Err, fault.ErrUnavailable), func(c *Call) bool {
		return time.Since(c.conflictedAt) >= limit || tooLong && c.Impatient
	})
	if len(left) == 0 && time.Since(l.conflictingSince) >= limit {
		l.conflicts = 0
	}
	if l.conflicts < 3 {
		return left, 0
	}
	return left, time.Millisecond << min(l.conflicts-3, 6)
}
