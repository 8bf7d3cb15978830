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
	return query(ctx, c, "read "+strings.Join(names, ","), func(dice) (rules.Snapshot, error) { return c.read(names), nil })
}

func (c connection) read(names []string) rules.Snapshot {
	snap, _ := c.w.store.Read(c.w.life, names)
	for _, row := range snap.Rows {
		if row.Head != nil {
			c.w.check.candidateSeen(c.w.check.book(row.Record.Name), *row.Head)
		}
	}
	return snap
}

func (c connection) Swap(ctx context.Context, swap rules.Swap) (rules.Landing, error) {
	w, call, sent := c.w, "swap", time.Now()
	for _, write := range swap.Writes {
		call += " " + write.Record.Name
	}
	defer w.locked(func() { c.server.slowestSwap = max(c.server.slowestSwap, time.Since(sent)) })
	return query(ctx, c, call, func(d dice) (rules.Landing, error) {
		// Postgres reads its clock as a statement begins, and may go on much later.
		attempt, read := swap, pick(d, sent, time.Now())
		if w.squall && d.chance(w.storeFaults/2) {
			w.check.trouble(c.server.process, time.Now())
			if d.chance(0.5) {
				w.check.counts[swapRolledBack]++
				return rules.Landing{}, lease.ErrRolledBack
			}
			// A row that a stranger has locked loses, as a write past its time does.
			w.check.counts[rowLocked]++
			attempt.Writes = slices.Clone(swap.Writes)
			attempt.Writes[d.IntN(len(swap.Writes))].Before = w.databaseClockAt(read)
		}
		return c.swap(d, attempt, read)
	})
}

// swap runs the statement, which has read the clock at readAt, and then commits.
func (c connection) swap(d dice, swap rules.Swap, readAt time.Time) (rules.Landing, error) {
	w := c.w
	landing, tx := w.store.beginSwap(w.databaseClockAt(readAt), swap)
	for _, i := range landing.Lost {
		w.check.lost(c.server, swap.Writes[i].Record.Name)
	}
	if w.readsBack && len(swap.ReadBack) > 0 {
		w.check.counts[readBack]++
		landing.Read = new(c.read(swap.ReadBack))
	}
	if len(tx.writes) == 0 {
		return landing, nil
	}
	circumstances := w.check.circumstances(c.server, readAt, swap.DecidedAt)
	if !c.awaitDisk(d) {
		return rules.Landing{}, errBroken
	}
	if err := w.store.commit(tx); err != nil {
		w.check.fail(harness, "%v", err)
		return rules.Landing{}, err
	}
	for _, write := range tx.writes {
		name := write.Record.Name
		w.check.committed(commit{write, w.store.record(name), circumstances})
		// A transaction reads its own writes. All else that it has read is as old as the commit was slow.
		if i := slices.Index(swap.ReadBack, name); i >= 0 && landing.Read != nil {
			landing.Read.Rows[i] = c.read([]string{name}).Rows[0]
		}
		if !slices.ContainsFunc(swap.Writes, func(sent rules.Write) bool { return sent.Record == write.Record }) {
			w.check.counts[laterVersionRenewed]++
		}
		if w.hints && !swap.Quiet && !write.ExpiryOnly && w.store.headWaitsElsewhere(write.Queue(), swap.Server) {
			c.notify(d, name)
		}
	}
	return landing, nil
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

func (c connection) Recover(ctx context.Context, grace time.Duration, ifMoved bool) (bool, error) {
	return query(ctx, c, "recover", func(d dice) (bool, error) {
		if c.w.store.moved && !c.awaitDisk(d) {
			return false, errBroken
		}
		return c.w.recover(grace, ifMoved)
	})
}

// recover needs w.mu.
func (w *world) recover(grace time.Duration, ifMoved bool) (bool, error) {
	done, err := w.store.Recover(w.life, grace, ifMoved)
	if done {
		w.check.recovered(w.store.era.Floor)
	}
	return done, err
}

func (c connection) SyncQueue(ctx context.Context, q rules.QueueSync) (rules.QueueSynced, error) {
	var behind [][]*request
	c.w.locked(func() { behind = c.w.check.behind(c.server, q) })
	return query(ctx, c, fmt.Sprint("sync ", q.Beat), func(dice) (rules.QueueSynced, error) {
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
	return query(ctx, c, "queues "+strings.Join(names, ","), func(dice) ([][]rules.Candidate, error) {
		queues, err := c.w.store.Queues(ctx, names)
		for i, queue := range queues {
			c.w.check.queueReadAcrossLoss(c.server, c.w.check.queueBook(names[i]), queue)
			c.w.check.queueRead(c.server, c.w.check.queueBook(names[i]), queue)
			for _, candidate := range queue {
				c.w.check.candidateSeen(c.w.check.queueBook(names[i]), candidate)
			}
		}
		return queues, err
	})
}

func (c connection) Prunable(ctx context.Context, limit int, within time.Duration) ([]string, bool, error) {
	type found struct {
		names []string
		soon  bool
	}
	due, err := query(ctx, c, "prunable", func(dice) (due found, err error) {
		due.names, due.soon, err = c.w.store.Prunable(ctx, limit, within)
		return due, err
	})
	return due.names, due.soon, err
}

func (c connection) Scan(ctx context.Context, scan lease.Scan) (lease.Page, error) {
	return query(ctx, c, "scan", func(dice) (lease.Page, error) { return c.w.store.Scan(ctx, scan) })
}

func (c connection) History(ctx context.Context, name string, limit int) ([]rules.Ended, error) {
	return query(ctx, c, "history "+name, func(dice) ([]rules.Ended, error) { return c.w.store.History(ctx, name, limit) })
}
