package rules

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Format 2 is format 1 followed by an extension: the byte 2, a length, and
// tagged fields in the wire format of protocol buffers. A row that needs none
// of the fields has no extension.
//
// Some rows were written by a server that knew only format 1, and carried the
// extension along while it changed the rest. So a field that describes one term
// or tick names it, and is dropped when it is read beside another.
const format = 2

// The tags of the extension's fields, each with its parts. A part is a number
// or a text, tagged with its position. No tag or position is ever reused.
const (
	tagUnconfirmed  = 2  // the row's version: a plain renewal raises that, and so confirms the term
	tagRevocation   = 3  // epoch, reason, key, forced; one field for each
	tagTick         = 4  // tick, revoked, retry, last success, the tick that it overtook
	tagPaused       = 5  // since, until, reason, key
	tagExpectation  = 6  // held, late, failures, group, since, catch-up
	tagCheckpoint   = 7  // checkpoint
	tagHandover     = 8  // epoch, holder, until, proof
	tagRetention    = 9  // epoch, retain, once, done
	tagSlots        = 10 // how many have been used, how many were asked among
	tagAmended      = 11 // epoch, sequence, ttl amended, value amended
	tagLongest      = 12 // latest, before, since
	tagGraceEnded   = 13 // recovery
	tagRetired      = 15 // epoch
	tagLine         = 16 // group, generation, number, program, digest, command, late, failures, replaces, waiting, wait until
	tagJob          = 17 // paused tick, attended at, trigger waiting, its epoch, asked at, displaced
	tagTriggered    = 18 // epoch; one field for each such term
	tagFleet        = 19 // current, generation, versions, undeclared
	tagHost         = 20 // name, instance, state, version, fault, zone, seen at, since, differs since, ran until; one field for each
	tagOnce         = 21 // used, fingerprint, has a result, result
	tagPastPause    = 22 // since, until, reason, key, ended at; one field for each
	tagPastSchedule = 23 // schedule, zone, since, until; one field for each
)

func (r *Record) extension() (b []byte) {
	if r.Term.unconfirmed {
		b = appendField(b, tagUnconfirmed, part{n: r.Version})
	}
	b = appendTerm(b, r.Epoch, r.Term.revocations, r.Term.Triggered)
	if p := r.Previous; p != nil {
		b = appendTerm(b, p.Epoch, p.revocations, p.Triggered)
	}
	if t := r.lastTick; t.revoked || t.retry > 0 || !t.overtook.IsZero() {
		b = appendField(b, tagTick, timePart(t.at), flagPart(t.revoked), part{n: int64(t.retry)}, timePart(r.LastSuccessAt), timePart(t.overtook))
	}
	if p := r.Paused; p != nil {
		b = appendField(b, tagPaused, timePart(p.Since), timePart(p.Until), part{text: p.Reason}, part{text: p.Key})
	}
	if e := r.Expectation; e != nil {
		b = appendField(b, tagExpectation, flagPart(e.Held), part{n: int64(e.Late)}, part{n: int64(e.Failures)}, part{text: e.Group}, timePart(e.Since), part{n: int64(e.CatchUp)})
	}
	if r.Retired() {
		b = appendField(b, tagRetired, part{n: r.retiredIn})
	}
	if r.Checkpoint != "" {
		b = appendField(b, tagCheckpoint, part{text: r.Checkpoint})
	}
	if h := r.Handover; h != nil {
		b = appendField(b, tagHandover, part{n: r.Epoch}, part{text: h.Holder}, timePart(h.Until), part{text: string(h.Proof[:])})
	}
	if r.Retain > 0 {
		b = appendField(b, tagRetention, part{n: r.Epoch}, part{n: int64(r.Retain)}, flagPart(r.Term.once), flagPart(r.Done))
	}
	if o := r.once; o != (onceState{}) {
		b = appendField(b, tagOnce, flagPart(o.used), part{text: o.fingerprint}, flagPart(o.result != nil), part{text: *cmp.Or(o.result, new(""))})
	}
	if r.slotsUsed > 0 {
		b = appendField(b, tagSlots, part{n: int64(r.slotsUsed)}, part{n: int64(r.SlotCount)})
	}
	if l := r.longest; l.latest > 0 {
		b = appendField(b, tagLongest, part{n: int64(l.latest)}, part{n: int64(l.before)}, timePart(l.since))
	}
	if r.graceEnded > 0 {
		b = appendField(b, tagGraceEnded, part{n: r.graceEnded})
	}
	if t := &r.Term; t.Sequence > 0 || t.ttlAmended || t.valueAmended {
		b = appendField(b, tagAmended, part{n: r.Epoch}, part{n: t.Sequence}, flagPart(t.ttlAmended), flagPart(t.valueAmended))
	}
	return r.appendJobFields(b)
}

func appendTerm(b []byte, epoch int64, all revocations, triggered bool) []byte {
	if triggered {
		b = appendField(b, tagTriggered, part{n: epoch})
	}
	if all != nil {
		for _, r := range *all {
			b = appendField(b, tagRevocation, part{n: epoch}, part{text: r.Reason}, part{text: r.Key}, flagPart(r.Forced))
		}
	}
	return b
}

func (r *Record) readField(tag protowire.Number, p parts) error {
	switch tag {
	case tagUnconfirmed:
		r.Term.unconfirmed = r.open() && p[0].n == r.Version
	case tagRevocation:
		order := Revocation{Reason: p[1].text, Key: p[2].text, Forced: p[3].flag()}
		if r.open() && p[0].n == r.Epoch {
			r.Term.revocations = withRevocation(r.Term.revocations, order)
		} else if r.Previous != nil && p[0].n == r.Previous.Epoch {
			r.Previous.revocations = withRevocation(r.Previous.revocations, order)
		}
	case tagTick:
		if p[0].time().Equal(r.lastTick.at) {
			// A write in format 1 may since have recorded the success of the revoked term (G5).
			r.lastTick.revoked = p[1].flag() && p[3].time().Equal(r.LastSuccessAt)
			r.lastTick.retry, r.lastTick.overtook = int(p[2].n), p[4].time()
		}
	case tagPaused:
		r.Paused = &Paused{Since: p[0].time(), Until: p[1].time(), Reason: p[2].text, Key: p[3].text}
	case tagExpectation:
		if held := p[0].flag(); !r.Hidden && (held || r.Schedule != "") {
			r.Expectation = &Expectation{Held: held, Late: time.Duration(p[1].n), Failures: int(p[2].n), Group: p[3].text, Since: p[4].time(), CatchUp: time.Duration(p[5].n)}
		}
	case tagRetired:
		r.retiredIn = p[0].n
	case tagCheckpoint:
		r.Checkpoint = p[0].text
	case tagHandover:
		if p[0].n == r.Epoch {
			r.Handover = &Handover{Holder: p[1].text, Until: p[2].time()}
			copy(r.Handover.Proof[:], p[3].text)
		}
	case tagRetention:
		if p[0].n == r.Epoch {
			r.Retain, r.Term.once, r.Done = time.Duration(p[1].n), r.open() && p[2].flag(), p[3].flag()
		}
	case tagOnce:
		if r.once = (onceState{used: p[0].flag(), fingerprint: p[1].text}); p[2].flag() {
			r.once.result = new(p[3].text)
		}
	case tagSlots:
		r.slotsUsed, r.SlotCount = int(min(max(p[0].n, 0), MaxSlots)), int(p[1].n)
	case tagAmended:
		if r.open() && p[0].n == r.Epoch {
			r.Term.Sequence, r.Term.ttlAmended, r.Term.valueAmended = p[1].n, p[2].flag(), p[3].flag()
		}
	case tagLongest:
		r.longest = longestSpans{time.Duration(p[0].n), time.Duration(p[1].n), p[2].time()}
	case tagGraceEnded:
		r.graceEnded = p[0].n
	default:
		return r.readJobField(tag, p)
	}
	return nil
}

func withRevocation(all revocations, order Revocation) revocations {
	if all == nil {
		return &[]Revocation{order}
	}
	return new(append(slices.Clip(*all), order))
}

func appendExtension(b, fields []byte) []byte {
	if len(fields) == 0 {
		return b
	}
	return protowire.AppendBytes(append(b, format), fields)
}

// readExtension takes all that follows format 1.
func (r *Record) readExtension(b []byte) error {
	if len(b) == 0 {
		return nil
	}
	fields, size := protowire.ConsumeBytes(b[1:])
	if b[0] != format || size != len(b)-1 {
		return errDamaged
	}
	for len(fields) > 0 {
		tag, _, size := protowire.ConsumeField(fields)
		if size < 0 {
			return errDamaged
		}
		p, err := readParts(fields[:size])
		if err == nil {
			err = r.readField(tag, p)
		}
		if err != nil {
			return err
		}
		fields = fields[size:]
	}
	return nil
}

// part is a number or a text. Its zero value is not stored.
type part struct {
	n    int64
	text string
}

type parts [11]part

func timePart(t time.Time) part { return part{n: Micros(t)} }

func flagPart(set bool) part { return part{n: int64(protowire.EncodeBool(set))} }

func (p part) time() time.Time { return FromMicros(p.n) }
func (p part) flag() bool      { return p.n != 0 }

func appendField(b []byte, tag protowire.Number, all ...part) []byte {
	var body []byte
	for i, p := range all {
		switch position := protowire.Number(i + 1); {
		case p.text != "":
			body = protowire.AppendString(protowire.AppendTag(body, position, protowire.BytesType), p.text)
		case p.n != 0:
			body = protowire.AppendVarint(protowire.AppendTag(body, position, protowire.VarintType), uint64(p.n))
		}
	}
	return protowire.AppendBytes(protowire.AppendTag(b, tag, protowire.BytesType), body)
}

// readParts takes one whole field, as appendField wrote it.
func readParts(field []byte) (all parts, err error) {
	_, kind, size := protowire.ConsumeTag(field)
	if kind != protowire.BytesType {
		return all, errDamaged
	}
	body, _ := protowire.ConsumeBytes(field[size:])
	for len(body) > 0 {
		position, kind, size := protowire.ConsumeField(body)
		if size < 0 {
			return all, errDamaged
		}
		_, _, tagSize := protowire.ConsumeTag(body)
		switch value := body[tagSize:size]; {
		case int(position) > len(all):
		case kind == protowire.BytesType:
			all[position-1].text, _ = protowire.ConsumeString(value)
		case kind == protowire.VarintType:
			n, _ := protowire.ConsumeVarint(value)
			all[position-1].n = int64(n)
		}
		body = body[size:]
	}
	return all, nil
}
