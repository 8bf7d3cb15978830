package rules

import (
	"testing"
	"time"
)

func TestAWithdrawnCandidateCannotPreemptInTheRoundOfAHandOver(t *testing.T) {
	successor := Candidate{Proof: ProofOf("b"), Holder: "b", Preempt: true, Place: 1, LapsesAt: noon.Add(Linger)}
	record := &Record{Name: "job", Handover: &Handover{Holder: "b", Proof: successor.Proof, Until: noon.Add(time.Minute)}}
	d := NewDraft(Row{Record: record, Head: &successor, Related: &Related{Queue: []Candidate{successor}}}, Era{}, noon)
	_, _ = d.Decide(&Acquire{Name: "job", Holder: "b", Secret: "b", Queued: true, Preempt: true})
	st, _ := d.Decide(&Acquire{Name: "job", Holder: "c", Secret: "c", Queued: true, Preempt: true, Priority: 5})
	if st.Holder != "b" || st.State() != StateHeld {
		t.Errorf("the lease is %s, and its holder is %q", st.State(), st.Holder)
	}
}
