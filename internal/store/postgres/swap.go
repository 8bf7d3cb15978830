package postgres

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// batch is the arrays that leasesvc.write_leases takes, under the same names.
type batch struct {
	names, versions, befores, extensions, epochs, holders                  array
	acquireds, expiries, writtens, attentions, hiddens, scheduleds, states array
	queues, proofs, priorities, queueds, chosens                           array
	renewNames, renewVersions, renewExtensions, renewEpochs, renewStates   array
	endedNs, endedSlots, endedEpochs, endedTerms                           array
	markNs, markFormats, markUntils, markWatcheds, markPrunes              array
	forgottenNs, deletedNs                                                 array

	scratch []byte
}

func (b *batch) arrays() []*array {
	return []*array{
		&b.names, &b.versions, &b.befores, &b.extensions, &b.epochs, &b.holders,
		&b.acquireds, &b.expiries, &b.writtens, &b.attentions, &b.hiddens, &b.scheduleds, &b.states,
		&b.queues, &b.proofs, &b.priorities, &b.queueds, &b.chosens,
		&b.renewNames, &b.renewVersions, &b.renewExtensions, &b.renewEpochs, &b.renewStates,
		&b.endedNs, &b.endedSlots, &b.endedEpochs, &b.endedTerms,
		&b.markNs, &b.markFormats, &b.markUntils, &b.markWatcheds, &b.markPrunes,
		&b.forgottenNs, &b.deletedNs,
	}
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// Swap implements lease.Store. Writes that follow another go in a second call
// of the function, within the same statement.
func (s *Store) Swap(ctx context.Context, swap rules.Swap) (landing rules.Landing, err error) {
	var first, relaxed, renewals, followers []int // indexes into swap.Writes
	var followed array                            // the number of the write that each follows
	for i := range swap.Writes {
		switch w := &swap.Writes[i]; {
		case w.Follows:
			followers = append(followers, i)
			followed.int(int64(len(first)))
		case !w.ExpiryOnly || w.Extend == 0 || isFollowed(swap, i):
			first = append(first, i)
		case w.AnyVersion:
			relaxed = append(relaxed, i)
		default:
			renewals = append(renewals, i)
		}
	}
	renewals = append(relaxed, renewals...)
	m := newMessage().sql("SELECT ")
	if len(followers) == 0 {
		s.callWriteLeases(m, swap, first, renewals, func() { m.args("{}") }).sql(", NULL")
	} else {
		s.callWriteLeases(m.sql("answer, "), swap, followers, nil, func() {
			m.sql("ARRAY(SELECT n::integer FROM unnest(").arrays(&followed).sql("::bigint[]) WITH ORDINALITY f (followed, n) WHERE followed = ANY (answer[2:]))")
		})
		s.callWriteLeases(m.sql(" FROM "), swap, first, renewals, func() { m.args("{}") }).sql(" answer")
	}
	if len(swap.ReadBack) > 0 {
		landing.Read = s.appendRead(m.sql(";"), swap.ReadBack)
	}

	err = s.send(ctx, m, func(r *row) {
		if !landing.Clock.IsZero() {
			r.snapshot(landing.Read)
			return
		}
		for _, numbered := range [][]int{append(first, renewals...), followers} {
			for i, n := range r.ints() {
				if i == 0 {
					landing.Clock = rules.FromMicros(n)
				} else {
					landing.Lost = append(landing.Lost, numbered[n-1])
				}
			}
		}
	})
	if err == nil {
		s.keepWitness(swap, landing)
	}
	return landing, err
}

func isFollowed(swap rules.Swap, i int) bool {
	return i+1 < len(swap.Writes) && swap.Writes[i+1].Follows
}

// callWriteLeases appends a call for the writes with these indexes.
func (s *Store) callWriteLeases(m *message, swap rules.Swap, whole, renewals []int, appendBarred func()) *message {
	b := batches.Get().(*batch)
	defer batches.Put(b)
	for n, i := range whole {
		b.addWhole(int64(n+1), &swap.Writes[i])
	}
	for _, i := range renewals {
		b.addRenewal(&swap.Writes[i])
	}
	conditions := append([]string{integer(rules.Micros(swap.DecidedAt)), micros(rules.MaxSwapDelay), integer(swap.Floor)}, s.lastWrite.Load().args()...)
	if len(whole) == 0 {
		return m.sql("leasesvc.renew_leases(").args(conditions...).
			arraysOrNulls(&b.renewNames, &b.renewVersions, &b.renewExtensions, &b.renewEpochs, &b.renewStates).sql(")")
	}
	m.sql("leasesvc.write_leases(").args(append(conditions, integer(swap.Pruned), strconv.FormatBool(swap.Quiet), swap.Server)...).sql(",")
	appendBarred()
	return m.arraysOrNulls(b.arrays()...).sql(")")
}

func (s *Store) keepWitness(swap rules.Swap, landing rules.Landing) {
	for i := range swap.Writes {
		w := &swap.Writes[i]
		if w.Delete || slices.Contains(landing.Lost, i) {
			continue
		}
		version := swap.VersionAfter(w)
		if w.AnyVersion {
			// Only the read shows which version it landed on.
			read := slices.Index(swap.ReadBack, w.Record.Name)
			if read < 0 || landing.Read.Moved {
				continue
			}
			version = landing.Read.Rows[read].Record.Version
		}
		s.lastWrite.Store(&witness{name: w.Record.Name, version: version, floor: swap.Floor})
		return
	}
}

func (b *batch) addRenewal(w *rules.Write) {
	b.renewNames.text(w.Record.Name)
	b.renewVersions.int(w.OldVersion)
	b.renewExtensions.int(w.Extend.Microseconds())
	if w.AnyVersion {
		b.scratch = w.Record.AppendState(b.scratch[:0])
		b.renewEpochs.int(w.Record.Epoch)
		b.renewStates.base64(b.scratch)
	}
}

func (b *batch) addWhole(n int64, w *rules.Write) {
	r := w.Record
	b.names.text(r.Name)
	b.versions.int(w.OldVersion)
	b.befores.time(w.Before)
	b.extensions.int(w.Extend.Microseconds())
	b.epochs.int(r.Epoch)
	b.holders.text(r.Holder)
	b.acquireds.time(r.AcquiredAt)
	b.expiries.time(r.ExpiresAt)
	b.writtens.time(r.WrittenAt)
	b.attentions.time(r.AttentionAt())
	b.hiddens.bool(r.Hidden)
	b.scheduleds.bool(r.Schedule != "")
	b.scratch = r.AppendState(b.scratch[:0])
	b.states.base64(b.scratch)

	var claim rules.Claim
	var proof []byte
	if w.Claim != nil {
		claim, proof = *w.Claim, w.Claim.Proof[:]
	}
	b.queues.text(w.Queue())
	b.proofs.base64(proof)
	b.priorities.int(int64(claim.Priority))
	b.queueds.bool(claim.Queued)
	b.chosens.bool(claim.Chosen)

	for _, entry := range w.History {
		b.endedNs.int(n)
		b.endedSlots.int(int64(entry.Index))
		b.endedEpochs.int(entry.Term.Epoch)
		b.scratch = entry.Term.AppendState(b.scratch[:0])
		b.endedTerms.base64(b.scratch)
	}
	if w.Remark {
		var mark rules.Mark
		if !w.Delete {
			mark = r.Mark()
		}
		b.markNs.int(n)
		b.markFormats.int(int64(mark.Format))
		b.markUntils.time(mark.FormatUntil)
		b.markWatcheds.bool(mark.Watched)
		b.markPrunes.time(mark.PruneAt)
	}
	if w.DropHistory {
		b.forgottenNs.int(n)
	}
	if w.Delete {
		b.deletedNs.int(n)
	}
}
