package rules

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

// table is one lease and its slots under the rules alone: no store, no service, no real clock.
type table struct {
	record *Record
	slots  []*Record
	era    Era
	queues map[string][]Candidate
	places int64
	now    time.Time
	ended  []Ended
	wrote  bool
}

var noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func newTable() *table {
	return &table{record: &Record{Name: "job"}, queues: map[string][]Candidate{}, now: noon}
}

func (tb *table) rowOf(r *Record) Row {
	row := Row{Record: r, Related: &Related{}}
	for _, c := range tb.queues[r.Name] {
		c.LapsesAt = tb.now.Add(Linger)
		row.Related.Queue = append(row.Related.Queue, c)
		row.Head = &row.Related.Queue[0]
	}
	return row
}

// row has only what the request says that it needs.
func (tb *table) row(req Request) Row {
	row := tb.rowOf(tb.record)
	var needs Needs
	if needs.Add(row, req); !needs.Queue {
		row.Related.Queue = nil
	}
	for i := range needs.Slots {
		row.Related.Slots = append(row.Related.Slots, tb.rowOf(*tb.slot(i)))
	}
	return row
}

func (tb *table) slot(i int) **Record {
	for len(tb.slots) <= i {
		tb.slots = append(tb.slots, &Record{Name: SlotName("job", len(tb.slots))})
	}
	return &tb.slots[i]
}

// play decides one request, and commits it.
func (tb *table) play(req Request) (Status, *Refusal) {
	return tb.playOn(tb.row(req), req)
}

func (tb *table) playOn(row Row, req Request) (Status, *Refusal) {
	d := NewDraft(row, tb.era, tb.now)
	st, refusal := d.Decide(req)
	if tb.wrote = d.Dirty(); tb.wrote {
		for _, w := range d.Writes() {
			tb.commit(w)
		}
	}
	return st, refusal
}

// commit keeps the row as a store would: as bytes.
func (tb *table) commit(w Write) {
	r, at := w.Record, &tb.record
	if _, slot, isSlot := SlotOf(r.Name); isSlot {
		at = tb.slot(slot)
	}
	stored := &Record{Name: r.Name, Version: r.Version, Epoch: r.Epoch, Hidden: r.Hidden, Holder: r.Holder,
		AcquiredAt: r.AcquiredAt, ExpiresAt: r.ExpiresAt, WrittenAt: r.WrittenAt}
	if err := stored.ReadState(r.AppendState(nil)); err != nil {
		panic(err)
	}
	if *at = stored; w.Delete {
		*at, tb.era.Pruned = &Record{Name: r.Name}, max(tb.era.Pruned, r.Epoch, w.OldVersion)
	}
	if w.Claim != nil {
		tb.queues[w.Queue()] = slices.DeleteFunc(tb.queues[w.Queue()], func(c Candidate) bool { return c.Proof == w.Claim.Proof })
	}
	for _, entry := range w.History {
		tb.ended = append(tb.ended, *entry.Term)
	}
}

// TestStories plays testdata/*.txt. A line is a step, and after "=>" come the
// words that its answer must contain. A secret is named after its holder.
func TestStories(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no stories")
	}
	for _, file := range files {
		story, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		tb := newTable()
		for n, line := range strings.Split(string(story), "\n") {
			step, want, _ := strings.Cut(line, "=>")
			if strings.HasPrefix(line, "==") {
				tb = newTable()
			} else if words := strings.Fields(step); len(words) > 0 && words[0] != "#" {
				got := tb.step(t, words)
				if got != nil && want == "" {
					t.Errorf("%s:%d expects nothing", file, n+1)
				}
				for _, word := range strings.Fields(want) {
					if !slices.Contains(got, word) {
						t.Errorf("%s:%d: %s\n\tgot %s", file, n+1, line, strings.Join(got, " "))
						break
					}
				}
			}
		}
	}
}

func (tb *table) step(t *testing.T, words []string) []string {
	verb, who := words[0], append(words, "")[1]
	opts := map[string]string{}
	for _, w := range words[1:] {
		k, v, _ := strings.Cut(w, "=")
		opts[k] = cmp.Or(v, "true")
	}
	span := func(s string) time.Duration { d, _ := time.ParseDuration(s); return d }
	num := func(k string) int { n, _ := strconv.Atoi(opts[k]); return n }
	text := func(k string) *string {
		if v, ok := opts[k]; ok {
			return new(strings.TrimPrefix(v, "empty"))
		}
		return nil
	}
	value := text("value")
	var cron *schedule.Schedule
	if spec := opts["schedule"]; spec != "" {
		cron = mustParse(t, strings.ReplaceAll(spec, "_", " "), cmp.Or(opts["timezone"], opts["default_timezone"]))
	}

	name := "job"
	if opts["slot"] != "" {
		name = SlotName(name, num("slot"))
	}

	var req Request
	switch verb {
	case "after":
		tb.now = tb.now.Add(span(who))
	case "queue":
		clear(tb.queues)
		fallthrough
	case "behind":
		if who != "empty" {
			tb.places++
			tb.queues[name] = append(tb.queues[name], Candidate{
				Place: tb.places,
				Proof: ProofOf(who), Holder: cmp.Or(opts["as"], who), Priority: num("priority"), Preempt: opts["preempt"] != "", Slots: num("slots"),
			})
		}
	case "prune":
		req = Prune{}
	case "recover":
		tb.era = tb.era.Recovered(tb.now, span(opts["grace"]), opts["by_operator"] != "")
		tb.era.Floor = cmp.Or(int64(num("floor")), tb.era.Floor)
		tb.era.Recovery = tb.era.Floor
	case "restart":
		tb.era = tb.era.Restarted(tb.now)
	case "end_grace":
		req = EndGrace{}
	case "damage":
		_ = tb.record.ReadState([]byte{2})
	case "acquire":
		a := &Acquire{Name: name, Holder: cmp.Or(opts["as"], who), Anonymous: opts["anonymous"] != "", Secret: who, TTL: span(opts["ttl"]), Value: value,
			Priority: num("priority"), Preempt: opts["preempt"] != "", Queued: opts["queued"] != "", Attempts: num("attempts"),
			MinHold: span(opts["min_hold"]), LockDelay: span(opts["lock_delay"]), ConfirmWithin: span(opts["confirm_within"]),
			Slots: num("slots"), Once: opts["once"] != "", Fingerprint: opts["fingerprint"], Retain: span(opts["retain"])}
		a.Schedule, a.Timezone, a.AskedAgo = cron, opts["timezone"], span(opts["asked_ago"])
		if at, err := time.Parse("15:04", opts["tick"]); err == nil {
			a.Tick = at.AddDate(2026, 11, 24)
		}
		req = a
	case "renew":
		req = &Renew{Secret: who, Epoch: int64(num("epoch")), TTL: span(opts["ttl"]), Value: value, Checkpoint: text("checkpoint"), Sequence: int64(num("sequence"))}
	case "release":
		exitCode := NoExitCode
		if opts["exit_code"] != "" {
			exitCode = num("exit_code")
		}
		req = &Release{Name: name, Secret: who, Epoch: int64(num("epoch")), ExitCode: exitCode, Unstarted: opts["unstarted"] != "", Checkpoint: text("checkpoint"), Result: text("result"),
			Sequence: int64(num("sequence"))}
	case "revoke":
		req = &Revoke{Epoch: int64(num("epoch")), Force: opts["force"] != "", Reason: opts["reason"], Key: opts["key"], To: opts["to"]}
	case "expect":
		req = &Expect{Schedule: cron, Timezone: opts["timezone"], Held: opts["held"] != "", Late: span(opts["late"]), Group: opts["group"]}
	case "pause":
		req = &Pause{For: span(opts["for"])}
	case "resume":
		req = &Resume{}
	case "retry":
		req = &Retry{Epoch: int64(num("epoch"))}
	case "check":
		req = Check{Epoch: int64(num("epoch")), Holder: opts["holder"]}
	case "forget":
		req = Forget{}
	case "get":
		req = Get{WithQueue: true}
	default:
		t.Fatalf("unknown step %q", verb)
	}
	if req == nil {
		return nil
	}
	if opts["slot"] != "" && verb != "acquire" {
		return tb.describe(tb.playOn(tb.rowOf(*tb.slot(num("slot"))), req))
	}
	return tb.describe(tb.play(req))
}

func (tb *table) describe(st Status, r *Refusal) []string {
	clock := func(t time.Time) string { return t.Format("Jan2T15:04") }
	answer := "ok"
	if r != nil {
		answer = fmt.Sprintf("refused:%s reason=%s retry=%v asked=%s", r.Code, cmp.Or(string(r.Reason), string(r.Cause)), r.RetryAfter, clock(r.Tick))
	}
	previous := cmp.Or(st.Previous, &Ended{})
	words := []string{answer, string(st.State())}
	for name, value := range map[string]any{
		"wrote": tb.wrote, "holder": st.Holder, "epoch": st.Epoch, "left": st.ExpiresAt.Sub(st.Now), "value": st.Term.Value,
		"tick": clock(st.Term.Tick), "attempt": st.Term.Attempt, "previous": previous.Outcome, "overdue": st.Overdue(),
		"next": clock(st.NextTick()), "failed": st.LastFailed(), "trouble": st.Trouble(), "success": clock(st.LastSuccessAt),
		"missed": clock(st.MissedTick()), "retry_tick": clock(st.RetryTick()), "unconfirmed": st.Term.Unconfirmed(),
		"timezone": st.Timezone, "sequence": st.Term.Sequence, "ttl": st.Term.TTL,
		"forced": previous.Forced(), "why": previous.Reason + "/" + previous.RevokedBy,
		"revocations": len(previous.Revocations()), "name": st.Name, "checkpoint": st.Checkpoint, "in_use": len(st.Slots), "result": *cmp.Or(st.Result(), new("none")), "stored": tb.record.Version > 0,
	} {
		words = append(words, fmt.Sprint(name, "=", value))
	}
	// The index must find every lease that is in trouble, from its stored row.
	if at := tb.record.AttentionAt(); st.Trouble() != "" && st.Trouble() != TroubleUnreadable && (at.IsZero() || at.After(st.Now)) {
		return []string{"in trouble, but indexed for", clock(at)}
	}
	return strings.Fields(strings.ReplaceAll(strings.Join(words, " "), "="+clock(time.Time{}), "=none"))
}

func mustParse(t testing.TB, spec, zone string) *schedule.Schedule {
	t.Helper()
	s, err := schedule.Parse(spec, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}
