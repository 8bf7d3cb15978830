package httpapi

import (
	"errors"
	"strings"

	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

var (
	shareFields = []string{"slots", "member", "holding", "resting"}
	parseSlot   = values.IntegerIn(0, rules.MaxSlots-1)
)

func (a *api) share(x *exchange) error {
	in := a.read(x, shareFields)
	in.require("slots")
	in.require("member")
	member := rules.Member{
		Slots:   get(in, "slots", 0, parseSlots),
		Place:   get(in, "member", 0, parseSlot),
		Resting: get(in, "resting", 0, values.IntegerIn(0, 10*rules.MaxSlots)),
	}
	var err error
	if member.Holding, err = parseSlotList(get(in, "holding", "", freeText(4<<10))); err != nil {
		in.fail(invalid("holding", err.Error()))
	}
	if text.Name(rules.SlotName(rules.MembersOf(x.name), rules.MaxSlots-1)) != nil {
		in.fail(invalid("name", "must be at most 183 bytes long to be shared, to leave room for its members' slots"))
	}
	if err := in.check(); err != nil {
		return err
	}
	advice, err := a.Service.Share(x.r.Context(), x.name, member)
	return x.replyJSON(err, struct {
		Share          int   `json:"share"`
		GiveUp         []int `json:"give_up"`
		Adopt          int   `json:"adopt"`
		AskAgainMillis int64 `json:"ask_again_in_ms"`
	}{advice.Share, append([]int{}, advice.GiveUp...), advice.Adopt, advice.AskAgainIn.Milliseconds()})
}

func parseSlotList(list string) (slots []int, err error) {
	for number := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		slot, err := parseSlot(number)
		if err != nil {
			return nil, errors.New("must be numbers of slots, from 0 to 255, with commas between them")
		}
		slots = append(slots, slot)
	}
	return slots, nil
}
