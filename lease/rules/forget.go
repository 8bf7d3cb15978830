package rules

import (
	"cmp"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

// Forget hides a lease that is not in use, and drops its history, schedule
// and checkpoint.
// The epoch, the last tick and the longest TTL stay, so the name is safe to use again.
//
// It also repairs a damaged row, since the epoch has a column of its own.
type Forget struct{}

func (Forget) apply(d *Draft) *Refusal {
	refusal := cmp.Or(Get{}.apply(d), d.refusePaused(time.Time{}), d.refuseHeld(), d.refuseFor(d.head), d.refuseInGrace())
	if refusal != nil {
		return refusal
	}
	if len(d.slotsInUse()) > 0 {
		return d.refuse(Held, "Some of the name's slots are held. Try again later.")
	}
	d.requireCommit()
	if d.unreadable != nil {
		// The last tick is unknown, so all that might have been granted are closed.
		d.unreadable, d.doubtsMark = nil, true
		d.lastTick = tickState{at: d.stored.WrittenAt.Add(schedule.MaxEarly), closed: true}
		for i, slot := range d.related.Slots {
			if slot.Record.Version > 0 {
				d.slotsUsed = i + 1
			}
		}
	}
	d.forget()
	d.forgotten = true
	return nil
}

func (d *Draft) forget() {
	d.Hidden, d.Previous, d.LastSuccessAt = true, nil, time.Time{}
	d.Checkpoint, d.Done, d.Handover = "", false, nil
	d.Line, d.Fleet, d.trigger.waiting, d.once = nil, nil, false, onceState{}
	d.dropExpectation()
	d.PastPauses, d.PastSchedules = nil, nil
	d.write.History, d.write.DropHistory = nil, true
}

// refuseUnreadable lets only a repair through.
func (d *Draft) refuseUnreadable(req Request) *Refusal {
	if _, repair := req.(Forget); repair || d.unreadable == nil {
		return nil
	}
	return d.refuse(Unreadable, "This lease's row is damaged. Once its term is over, an admin can repair it with 'leasesvc forget'.").because(CauseUnreadable)
}
