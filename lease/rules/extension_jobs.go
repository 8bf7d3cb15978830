package rules

import (
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The extension's fields for jobs and their groups. Their tags are in extension.go.

func (r *Record) appendJobFields(b []byte) []byte {
	if l := r.Line; l != nil {
		b = appendField(b, tagLine, part{text: l.Group}, part{n: l.Generation}, part{n: int64(l.Number)}, part{text: l.Program},
			part{text: l.Digest}, part{text: l.Command}, part{n: int64(l.Late)}, part{n: int64(l.Failures)},
			part{text: l.Replaces}, flagPart(l.Waiting), timePart(l.WaitUntil))
	}
	if !r.pausedTick.IsZero() || !r.attendedAt.IsZero() || r.trigger != (triggerState{}) {
		b = appendField(b, tagJob, timePart(r.pausedTick), timePart(r.attendedAt), flagPart(r.trigger.waiting), part{n: r.trigger.epoch},
			timePart(r.trigger.askedAt), part{text: r.displaced})
	}
	for _, p := range r.PastPauses {
		b = appendField(b, tagPastPause, timePart(p.Since), timePart(p.Until), part{text: p.Reason}, part{text: p.Key}, timePart(p.EndedAt))
	}
	for _, s := range r.PastSchedules {
		b = appendField(b, tagPastSchedule, part{text: s.Schedule}, part{text: s.Timezone}, timePart(s.Since), timePart(s.Until))
	}
	if f := r.Fleet; f != nil {
		b = appendField(b, tagFleet, part{text: f.Current}, part{n: f.Generation}, part{text: strings.Join(f.versions, " ")}, part{text: strings.Join(f.Undeclared, " ")})
		for _, h := range f.Hosts {
			b = appendField(b, tagHost, part{text: h.Name}, part{text: h.Instance}, part{text: string(h.State)}, part{text: h.Version},
				part{text: h.Fault}, part{text: h.Zone}, timePart(h.SeenAt), timePart(h.since), timePart(h.differsSince), timePart(h.ranUntil))
		}
	}
	return b
}

func (r *Record) readJobField(tag protowire.Number, p parts) error {
	switch {
	case tag == tagLine:
		r.Line = &Line{
			Group: p[0].text, Generation: p[1].n, Number: int(p[2].n), Program: p[3].text, Digest: p[4].text, Command: p[5].text,
			Late: time.Duration(p[6].n), Failures: int(p[7].n), Replaces: p[8].text, Waiting: p[9].flag(), WaitUntil: p[10].time(),
		}
	case tag == tagJob:
		r.pausedTick, r.attendedAt, r.displaced = p[0].time(), p[1].time(), p[5].text
		r.trigger = triggerState{waiting: p[2].flag(), epoch: p[3].n, askedAt: p[4].time()}
	case tag == tagTriggered && r.open() && p[0].n == r.Epoch:
		r.Term.Triggered = true
	case tag == tagTriggered && r.Previous != nil && p[0].n == r.Previous.Epoch:
		r.Previous.Triggered = true
	case tag == tagPastPause:
		r.PastPauses = append(r.PastPauses, PastPause{Paused{Since: p[0].time(), Until: p[1].time(), Reason: p[2].text, Key: p[3].text}, p[4].time()})
	case tag == tagPastSchedule:
		r.PastSchedules = append(r.PastSchedules, PastSchedule{Schedule: p[0].text, Timezone: p[1].text, Since: p[2].time(), Until: p[3].time()})
	case tag == tagFleet:
		r.Fleet = &Fleet{Current: p[0].text, Generation: p[1].n, versions: strings.Fields(p[2].text), Undeclared: strings.Fields(p[3].text)}
	case tag == tagHost && r.Fleet != nil:
		r.Fleet.Hosts = append(r.Fleet.Hosts, Host{
			Name: p[0].text, Instance: p[1].text, State: HostState(p[2].text), Version: p[3].text, Fault: p[4].text, Zone: p[5].text,
			SeenAt: p[6].time(), since: p[7].time(), differsSince: p[8].time(), ranUntil: p[9].time(),
		})
	default:
		return errDamaged
	}
	return nil
}
