package batch

import (
	"slices"
	"testing"
)

func TestAFloodOfRenewalsStarvesNoOtherRequest(t *testing.T) {
	var b backlogs
	queue := func(c Class, n int, alone bool) {
		for range n {
			b.list(&backlog{calls: []*Call{NewCall(t.Context(), "", nil, c)}, alone: alone}, c)
		}
	}
	queue(Urgent, 5*maxRoundNames, false)
	queue(Ordinary, 2, true)
	queue(Ordinary, 100, false)

	var rounds [][2]int
	for range 4 {
		var sizes [2]int
		for _, j := range b.gather() {
			sizes[j.Calls[0].class]++
		}
		rounds = append(rounds, sizes)
	}
	if want := [][2]int{{1, 0}, {0, maxRoundNames}, {1, 0}, {minRoundOrdinary, maxRoundNames}}; !slices.Equal(rounds, want) {
		t.Errorf("ordinary and urgent names in each round: %v, want %v", rounds, want)
	}
}
