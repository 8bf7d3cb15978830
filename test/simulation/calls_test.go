package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

func (c connection) Read(ctx context.Context, names []string) (rules.Snapshot, error) {
	return reading(ctx, c, "read "+strings.Join(names, ","), func(dice) (rules.Snapshot, error) {
		snap := c.w.store.read(c.w.databaseClock(), names)
		c.server.readings[snap.Clock] = time.Now()
		for _, row := range snap.Rows {
			if row.Head != nil {
				c.w.check.candidateSeen(c.w.check.book(row.Record.Name), *row.Head)
			}
		}
		return snap, nil
	})
}

func (c connection) Swap(ctx context.Context, swap rules.Swap) ([]bool, error) {
	w, sent := c.w, time.Now()
	var names []string
	for _, write := range swap.Writes {
		names = append(names, write.Record.Name)
	}
	defer c.timeWrite(sent)
	return query(ctx, c, "swap "+strings.Join(names, ","), func(d dice) ([]bool, error) {
		var landed []bool
		tx, readAt, err := c.begin(d, sent, names, func(clock time.Time) (tx transaction) {
			landed, tx = w.store.beginSwap(clock, swap)
			return tx
		})
		if err != nil {
			return nil, err
		}
		w.check.notePreemptions(tx.writes)
		if err := c.commit(d, tx, w.check.swapping(c.server, swap.DecidedAt, readAt)); err != nil {
			return nil, err
		}
		for _, write := range tx.writes {
			if w.hints && swap.Server != "" && write.ConcernsCandidates() && w.store.headWaitsElsewhere(write.Queue(), swap.Server) {
				c.notify(d, write.Record.Name)
			}
		}
		return landed, nil
	})
}

func (c connection) Renew(ctx context.Context, renewals []rules.PlainRenewal) ([]*rules.Record, error) {
	defer c.timeWrite(time.Now())
	return twice(ctx, func() ([]*rules.Record, error) { return c.renew(ctx, renewals) })
}

func (c connection) renew(ctx context.Context, renewals []rules.PlainRenewal) ([]*rules.Record, error) {
	w, sent, names := c.w, time.Now(), namesOf(renewals)
	return query(ctx, c, "renew "+strings.Join(names, ","), func(d dice) (renewed []*rules.Record, _ error) {
		tx, readAt, err := c.begin(d, sent, names, func(clock time.Time) (tx transaction) {
			renewed, tx = w.store.beginRenewals(clock, renewals)
			return tx
		})
		if err != nil {
			return nil, err
		}
		err = c.commit(d, tx, w.check.renewing(c.server, readAt))
		w.check.counts[plainRenewal] += len(tx.writes)
		w.check.counts[plainRenewalMissed] += len(renewals) - len(tx.writes)
		return renewed, err
	})
}

func (c connection) timeWrite(sent time.Time) {
	c.w.locked(func() { c.server.slowestWrite = max(c.server.slowestWrite, time.Since(sent)) })
}

// begin runs a statement that writes to the named rows, and says when it read the clock.
func (c connection) begin(d dice, sent time.Time, names []string, statement func(clock time.Time) transaction) (_ transaction, readAt time.Time, _ error) {
	// Postgres reads its clock as a statement begins, and may go on much later.
	w, readAt := c.w, pick(d, sent, time.Now())
	if w.squall && d.chance(w.storeFaults/2) {
		w.check.trouble(c.server.process, time.Now())
		if d.chance(0.5) {
			w.check.counts[swapRolledBack]++
			return transaction{}, readAt, lease.ErrRolledBack
		}
		// A stranger has one of the rows locked, for this instant.
		if name := pick(d, names...); !w.store.lockedRows[name] {
			w.check.counts[rowLocked]++
			w.store.lockedRows[name] = true
			defer delete(w.store.lockedRows, name)
		}
	}
	tx := statement(w.databaseClockAt(readAt))
	// A slot may be written twice: for itself, and for its name.
	missing := slices.Clone(names)
	for _, write := range tx.writes {
		i := slices.Index(missing, write.Record.Name)
		missing = slices.Delete(missing, i, i+1)
	}
	for _, name := range missing {
		w.check.conflicted(c.server, name)
	}
	return tx, readAt, nil
}

// commit waits for the disk, and then shows the checker each row.
func (c connection) commit(d dice, tx transaction, how circumstances) error {
	w := c.w
	if len(tx.writes) == 0 {
		return nil
	}
	if !c.awaitDisk(d) {
		return errBroken
	}
	var before []*rules.Record
	for _, write := range tx.writes {
		before = append(before, w.store.record(write.Record.Name))
	}
	if err := w.store.commit(tx); err != nil {
		w.check.fail(harness, "%v", err)
		return err
	}
	for i, write := range tx.writes {
		w.check.committed(commit{write, before[i], w.store.record(write.Record.Name), how})
	}
	return nil
}

func (c connection) notify(d dice, name string) {
	for _, s := range c.w.servers {
		if hint := s.hint; hint != nil {
			time.AfterFunc(d.between(100*time.Microsecond, 5*time.Millisecond), func() { hint(name) })
		}
	}
}

func (c connection) Listen(ctx context.Context, hint func(string)) {
	c.w.locked(func() { c.server.hint = hint })
	<-ctx.Done()
}

func (c connection) Recover(ctx context.Context, grace time.Duration, ifLost bool) (bool, error) {
	return query(ctx, c, "recover", func(d dice) (bool, error) {
		if c.w.store.historyLost && !c.awaitDisk(d) {
			return false, errBroken
		}
		return c.w.recover(grace, ifLost)
	})
}

// recover needs w.mu.
func (w *world) recover(grace time.Duration, ifLost bool) (bool, error) {
	done, err := w.store.Recover(w.life, grace, ifLost)
	if w.check.floor = w.store.era.Floor; done {
		w.check.recovered()
	}
	return done, err
}

func (c connection) SyncQueue(ctx context.Context, q rules.QueueSync) (rules.QueueSynced, error) {
	var behind [][]*request
	c.w.locked(func() { behind = c.w.check.behind(c.server, q) })
	return query(ctx, c, fmt.Sprint("sync ", q.Beat), func(dice) (rules.QueueSynced, error) {
		for _, j := range q.Joins {
			c.w.check.joining(j, c.w.store.queue(j.Name).Order(c.w.databaseClock()))
		}
		synced, err := c.w.store.SyncQueue(ctx, q)
		if q.Beat > synced.LastBeat {
			c.w.check.synced(c.server, q, behind)
		}
		return synced, err
	})
}

func (c connection) Withdraw(ctx context.Context, name string, proof rules.Proof) (bool, error) {
	store := c.w.store
	return query(ctx, c, "withdraw "+name+string(proof[:]), func(d dice) (bool, error) {
		for store.anyLocked(store.entriesOf(name, proof)) {
			c.w.wait(d.between(time.Millisecond, 20*time.Millisecond))
		}
		tx := store.beginWithdrawal(name, proof)
		if len(tx.entries) == 0 {
			return false, nil
		}
		if !c.awaitDisk(d) {
			return false, errBroken
		}
		c.w.check.withdrew(c.server, name, proof)
		return true, store.commit(tx)
	})
}

func (c connection) Queues(ctx context.Context, names []string) ([][]rules.Candidate, error) {
	return reading(ctx, c, "queues "+strings.Join(names, ","), func(dice) ([][]rules.Candidate, error) {
		queues, err := c.w.store.Queues(ctx, names)
		for i, queue := range queues {
			c.w.check.queueReadAcrossLoss(c.server, c.w.check.book(names[i]), queue)
			c.w.check.queueRead(c.server, c.w.check.book(names[i]), queue)
			for _, candidate := range queue {
				c.w.check.candidateSeen(c.w.check.book(names[i]), candidate)
			}
		}
		return queues, err
	})
}

func (c connection) CountOneUse(ctx context.Context, from, to string, limit int) (int, error) {
	return reading(ctx, c, "count", func(dice) (int, error) { return c.w.store.CountOneUse(ctx, from, to, limit) })
}

func (c connection) Prunable(ctx context.Context, limit int, within time.Duration) ([]string, bool, error) {
	type found struct {
		names []string
		soon  bool
	}
	due, err := reading(ctx, c, "prunable", func(dice) (due found, err error) {
		due.names, due.soon, err = c.w.store.Prunable(ctx, limit, within)
		return due, err
	})
	return due.names, due.soon, err
}

func (c connection) Scan(ctx context.Context, scan lease.Scan) (lease.Page, error) {
	return reading(ctx, c, "scan", func(dice) (lease.Page, error) { return c.w.store.Scan(ctx, scan) })
}

func (c connection) Histories(ctx context.Context, names []string, limit int) ([][]rules.Ended, error) {
	return reading(ctx, c, "histories", func(dice) ([][]rules.Ended, error) { return c.w.store.Histories(ctx, names, limit) })
}
