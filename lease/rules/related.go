package rules

// Related is what some decisions need beyond the row and the head of its queue.
type Related struct {
	Queue     []Candidate
	Slots     []Row // from slot 0
	SlotQueue []Candidate
	Parent    *Record // of the name whose slot this is
}

// Needs says what must be read into a row's Related.
type Needs struct {
	Queue  bool
	Slots  int // how many; their queue is read with them
	Parent bool
}

// Add notes what it takes to decide the request. With a nil request, it notes
// what it takes to tell whether the row's candidates should ask again.
func (n *Needs) Add(row Row, req Request) {
	queue, slots := row.Record.Handover != nil, row.Record.slotsUsed
	switch req := req.(type) {
	case *Acquire:
		if req.Slots == 0 {
			slots = 0
		}
		// Later slots are taken to be unused. If one is not, the row of the name
		// counts it all the same, and the next round reads it.
		slots = max(slots, min(req.Slots, slots+1))
	case *Revoke:
		queue, slots = req.To != "", 0
	case Get:
		if queue = req.WithQueue; !queue {
			slots = 0
		}
	case nil, *Release, Forget:
	default:
		return
	}
	n.Queue = n.Queue || queue && row.Head != nil
	n.Slots = max(n.Slots, slots)
	if _, acquires := req.(*Acquire); acquires || req == nil {
		n.Parent = isSlot(row.Record.Name)
	}
}
