package storetest

import (
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// decide commits a request that must succeed, and returns the row as it is then stored.
func (s *subject) decide(name string, req rules.Request) *rules.Record {
	s.Helper()
	row, snap := s.read(name)
	draft := rules.NewDraft(row, snap.Era, snap.Clock)
	if _, refusal := draft.Decide(req); refusal != nil {
		s.Fatal(refusal)
	}
	equal(s, "conflicts", len(s.swap(draft.Writes()...)), 0)
	row, _ = s.read(name)
	return row.Record
}

func (s *subject) renewal(name string) rules.PlainRenewal {
	return rules.PlainRenewal{Name: s.prefix + name, Proof: rules.ProofOf("secret")}
}

func (s *subject) renew(renewals ...rules.PlainRenewal) []*rules.Record {
	s.Helper()
	renewed, err := s.store.Renew(s.Context(), renewals)
	s.must(err)
	return renewed
}

func plainRenewalsExtend(s *subject) {
	s.decide("unconfirmed", &rules.Acquire{Holder: "h", Secret: "secret", TTL: time.Hour, ConfirmWithin: time.Minute, Value: new("kept")})
	s.decide("shortened", &rules.Acquire{Holder: "h", Secret: "secret", TTL: time.Hour})
	promised := s.decide("shortened", &rules.Renew{Secret: "secret", TTL: time.Second}).ExpiresAt
	before, snap := s.read("unconfirmed")

	exact := s.renewal("unconfirmed")
	exact.Epoch, exact.TTL = 1, time.Hour
	renewed := s.renew(s.renewal("unknown"), exact, s.renewal("shortened"))
	equal(s, "landed", []bool{renewed[0] != nil, renewed[1] != nil, renewed[2] != nil}, []bool{false, true, true})
	r := renewed[1]
	stored, _ := s.read("unconfirmed")
	equal(s, "the row that came back", columns(r), columns(stored.Record))
	equal(s, "its state", r.AppendState(nil), stored.Record.AppendState(nil))
	equal(s, "counted from after the call began", r.WrittenAt.Before(snap.Clock), false)
	equal(s, "times", []time.Time{r.AcquiredAt, r.ExpiresAt}, []time.Time{before.Record.AcquiredAt, r.WrittenAt.Add(time.Hour)})
	equal(s, "version, value and unconfirmed", []any{r.Version, r.Term.Value, r.Term.Unconfirmed()}, []any{int64(2), "kept", false})
	equal(s, "an expiry that was promised before", renewed[2].ExpiresAt, promised)
}

func plainRenewalsMiss(s *subject) {
	redate := func(name string, change func(*rules.Record)) {
		row, _ := s.read(name)
		r := *row.Record
		r.Version++
		change(&r)
		equal(s, "redated", s.lands(rules.Write{Record: &r, OldVersion: row.Record.Version}), true)
	}
	for name, spoil := range map[string]func(name string, r *rules.PlainRenewal){
		"another secret": func(_ string, r *rules.PlainRenewal) { r.Proof = rules.ProofOf("another") },
		"another epoch":  func(_ string, r *rules.PlainRenewal) { r.Epoch = 2 },
		"another TTL":    func(_ string, r *rules.PlainRenewal) { r.TTL = time.Minute },
		"released":       func(name string, _ *rules.PlainRenewal) { s.decide(name, &rules.Release{Secret: "secret"}) },
		"revoked":        func(name string, _ *rules.PlainRenewal) { s.decide(name, &rules.Revoke{Epoch: 1}) },
		"granted again": func(name string, _ *rules.PlainRenewal) {
			s.decide(name, &rules.Revoke{Epoch: 1, Force: true})
			s.decide(name, &rules.Acquire{Holder: "h", Secret: "next"})
		},
		"expired": func(name string, _ *rules.PlainRenewal) {
			redate(name, func(r *rules.Record) { r.ExpiresAt = r.WrittenAt })
		},
		"dated ahead": func(name string, _ *rules.PlainRenewal) {
			redate(name, func(r *rules.Record) { r.WrittenAt = r.WrittenAt.Add(30 * time.Minute) })
		},
	} {
		s.decide(name, &rules.Acquire{Holder: "h", Secret: "secret", TTL: time.Hour})
		renewal := s.renewal(name)
		spoil(name, &renewal)
		before, _ := s.read(name)
		equal(s, name+": renewed", s.renew(renewal)[0], nil)
		after, _ := s.read(name)
		equal(s, name+": the row", columns(after.Record), columns(before.Record))
	}
}

func plainRenewalsConflict(s *subject) {
	read := s.decide("a", &rules.Acquire{Holder: "h", Secret: "secret", TTL: time.Hour})
	s.renew(s.renewal("a"))
	equal(s, "a rival's grant landed", s.lands(s.grant("a", "rival", read.Version)), false)
}
