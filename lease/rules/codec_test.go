package rules

import (
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"
)

// fullRecord sets every stored field, each to a value of its own.
func fullRecord() *Record {
	at := func(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }
	return &Record{
		Epoch: 900,
		Term: Term{TTL: time.Minute, Value: "value", Priority: -3, Key: "key", Tick: at(1), Attempt: 2, Revocation: Preempted,
			RevokeReason: "why", RevokedBy: "admin", proof: ProofOf("s"), preemptible: true, minHold: time.Second, lockDelay: time.Hour},
		Previous: &Ended{Epoch: 899, Holder: "old", AcquiredAt: at(2), EndedAt: at(3), Outcome: Failed, ExitCode: 7, Note: "note",
			Reason: "reason", Tick: at(4), Attempt: 1, Key: "k", RevokedBy: "r"},
		AvailableAt: at(5), LastSuccessAt: at(6), Schedule: "@daily", Timezone: "UTC", ended: 130, dueAt: at(7),
		lastTick: tickState{at: at(8), started: 2, allowed: 3, closed: true},
		spent:    []spentSecret{{[8]byte{1}, 899, Failed, true}, {[8]byte{2}, 5, Expired, false}},
	}
}

// storedState is format 1. It must open in every later release.
const storedState = "02043a718774c572bd8a25adbeb1bfcd5c80e0ba84bf030a76616c756505066b657980c9db8482ddb106040a067768790a61646d" +
	"696e0280a8d6b9078080c58bc6d10102860e066f6c6480d2d58582ddb10680dbcf8682ddb106040e086e6f74650c726561736f6e" +
	"80e4c98782ddb10602026b027280edc38882ddb10680f6bd8982ddb1060c406461696c7906555443840280ffb78a82ddb1068088" +
	"b28b82ddb1060406020401000000000000000204020200000000000000fc0d0600"

func TestTheStoredFormatNeverChanges(t *testing.T) {
	if got := hex.EncodeToString(fullRecord().AppendState(nil)); got != storedState {
		t.Fatalf("written as %s", got)
	}
	stored, _ := hex.DecodeString(storedState)
	read := &Record{Epoch: 900}
	if err := read.ReadState(stored); err != nil || !reflect.DeepEqual(read, fullRecord()) {
		t.Fatalf("read as %+v, %v", read, err)
	}
	for n := range stored {
		if err := new(Record).ReadState(stored[:n]); err == nil {
			t.Fatalf("the first %d bytes passed for a whole state", n)
		}
	}
}

func extendedRecord() *Record {
	r := fullRecord()
	r.Version, r.Holder = 77, "h"
	r.Term.unconfirmed, r.lastTick.revoked, r.lastTick.retry = true, true, 3
	r.Term.revocations = &[]Revocation{{"first", "a", false}, {"second", "b", false}}
	r.Previous.revocations = &[]Revocation{{"", "c", true}}
	r.Paused = &Paused{Since: noon, Until: noon.Add(time.Hour), Reason: "upgrade", Key: "ops"}
	r.Expectation = &Expectation{Held: true, Late: time.Minute, Failures: 2, Group: "web", Since: noon}
	return r
}

// storedExtension is what format 2 adds. It must open in every later release.
const storedExtension = "0282011202084d1a0d088407120566697273741a01611a0e08840712067365636f6e641a01621a080883071a016320012216088084d985c1ee9803" +
	"100118032080fbde84c1ee98032a200880e0f081c1ee98031080a8bfb6ceee98031a077570677261646522036f7073321908011080b09dc2df01180222037765622880e0f081c1ee9803"

func TestFormat2IsFormat1WithAnExtension(t *testing.T) {
	if got := hex.EncodeToString(extendedRecord().AppendState(nil)); got != storedState+storedExtension {
		t.Fatalf("written as %s", got[len(storedState):])
	}
	stored, _ := hex.DecodeString(storedState + storedExtension)
	read := &Record{Epoch: 900, Version: 77, Holder: "h"}
	if err := read.ReadState(stored); err != nil || !reflect.DeepEqual(read, extendedRecord()) {
		t.Fatalf("read as %+v, %v", read, err)
	}
	for n := len(storedState)/2 + 1; n < len(stored); n++ {
		if err := new(Record).ReadState(stored[:n]); !errors.Is(err, errDamaged) {
			t.Fatalf("the first %d bytes gave %v", n, err)
		}
	}
}

func TestNotesOnATermDoNotOutliveAnOlderServersWrite(t *testing.T) {
	stored := extendedRecord().AppendState(nil)
	renewed, regranted := &Record{Epoch: 900, Version: 78, Holder: "h"}, &Record{Epoch: 901, Version: 79, Holder: "next"}
	if err := errors.Join(renewed.ReadState(stored), regranted.ReadState(stored)); err != nil {
		t.Fatal(err)
	}
	if renewed.Term.unconfirmed || renewed.Term.revocations == nil || regranted.Term.revocations != nil || regranted.Paused == nil {
		t.Fatalf("renewed: %+v, regranted: %+v", renewed, regranted)
	}
}

func TestStateThatNoReleaseWroteIsDamaged(t *testing.T) {
	plain, extended := fullRecord().AppendState(nil), extendedRecord().AppendState(nil)
	for what, state := range map[string][]byte{
		"an unknown tag":            appendExtension(slices.Clone(plain), appendField(nil, 99, part{text: "note"})),
		"bytes after format 1":      append(plain, "junk"...),
		"bytes after the extension": append(extended, 0),
	} {
		if err := new(Record).ReadState(state); !errors.Is(err, errDamaged) {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func FuzzReadState(f *testing.F) {
	f.Add(extendedRecord().AppendState(nil))
	f.Fuzz(func(t *testing.T, stored []byte) {
		r := &Record{Epoch: 900, Version: 77, Holder: "h"}
		if err := r.ReadState(stored); (err != nil) != (Status{Record: r}.Trouble() == TroubleUnreadable) || r.Epoch != 900 {
			t.Fatalf("%v, but the record is %+v", err, r)
		}
	})
}
