package lease

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// MaxOutput is how many bytes of a term's output are kept, from its end.
	MaxOutput = 16 << 10
	// OutputsKept is how many of a lease's latest outputs are kept.
	OutputsKept = 10
)

// Output is what a term's job printed. It lives apart from the lease's row, so
// that no other request pays for it.
type Output struct {
	Epoch     int64
	Text      string
	Truncated bool
}

// An OutputWrite replaces a term's output. The store then drops all of the lease's
// but the latest OutputsKept and the one with the Spared epoch.
type OutputWrite struct {
	Name string
	Output
	Spared int64
}

// A pendingOutput is a request on its way to saveOutputs.
type pendingOutput struct {
	rules.Recognise // never applied again: it only makes this a rules.Request

	lease  rules.Status
	output Output
}

// SaveOutput keeps the end of a text with the current or recent term that has the secret. A partial
// one is from while the work ran, and is dropped if it arrives after the release, since the whole may be here.
func (s *Service) SaveOutput(ctx context.Context, name, secret, text string, truncated, partial bool) error {
	recognise := rules.Recognise{Secret: secret}
	st, err := s.submit(ctx, name, recognise, batch.Ordinary)
	if err != nil || partial && st.ReleasedBy(secret) {
		return err
	}
	o := Output{Epoch: st.EpochOf(secret), Truncated: truncated}
	o.Text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
	if cut := len(o.Text) - MaxOutput; cut > 0 {
		for !utf8.RuneStart(o.Text[cut]) {
			cut++
		}
		o.Text, o.Truncated = strings.Clone(o.Text[cut:]), true
	}
	call := batch.NewCall(ctx, name, pendingOutput{recognise, st, o}, batch.Ordinary)
	s.outputs.Submit(call)
	_, err = call.Await()
	return err
}

// saveOutputs gives one commit to the outputs that came during the last, since a
// thousand jobs may end together. They stay out of the leases' rounds, which they would slow.
func (s *Service) saveOutputs(items []*batch.Item) {
	// In one order, so that two servers do not deadlock.
	slices.SortFunc(items, func(a, b *batch.Item) int { return strings.Compare(a.Name, b.Name) })
	pending := make([]pendingOutput, len(items))
	for i, it := range items {
		pending[i] = it.Calls[0].Request.(pendingOutput)
	}
	// The batcher has bounded these already, so they wait for their turn.
	_, err := callInTurn(s.scope.Context, s, s.writes, AnswerLimit, func(ctx context.Context) (none struct{}, err error) {
		spared, err := s.latestFailures(ctx, pending)
		if err != nil {
			return none, err
		}
		writes := make([]OutputWrite, len(items))
		for i, it := range items {
			writes[i] = OutputWrite{it.Name, pending[i].output, spared[i]}
		}
		return none, s.store.SaveOutputs(ctx, writes)
	})
	for _, it := range items {
		// A lease's next output waits for the next batch, since this one may be the failure to spare.
		outcome := batch.Outcome{Answered: 1}
		if err != nil {
			outcome = batch.Outcome{Err: err}
		}
		s.outputs.Finish(it, outcome)
	}
}

// latestFailures is latestFailure for each lease that has an output to drop.
func (s *Service) latestFailures(ctx context.Context, pending []pendingOutput) ([]int64, error) {
	names := make([]string, len(pending))
	for i, p := range pending {
		names[i] = p.lease.Name
	}
	kept, err := s.store.OutputEpochs(ctx, names)
	if err != nil {
		return nil, err
	}
	spared := make([]int64, len(pending))
	var dropping []int
	names = nil
	for i, epochs := range kept {
		switch replacing := slices.Contains(epochs, pending[i].output.Epoch); {
		case replacing && len(epochs) > OutputsKept:
			spared[i] = epochs[OutputsKept]
		case !replacing && len(epochs) >= OutputsKept:
			dropping, names = append(dropping, i), append(names, pending[i].lease.Name)
		}
	}
	if dropping == nil {
		return spared, nil
	}
	terms, err := s.store.Histories(ctx, names, rules.HistoryKept)
	if err != nil {
		return nil, err
	}
	for n, i := range dropping {
		spared[i] = latestFailure(pending[i].lease, kept[i], terms[n])
	}
	return spared, nil
}

// latestFailure is the newest of the kept epochs whose term failed, or 0. An
// output that is older than the history was spared as a failure before.
func latestFailure(st rules.Status, kept []int64, history []rules.Ended) int64 {
	unfailed := map[int64]bool{st.Epoch: true}
	for _, t := range withUnwritten(st, history, rules.HistoryKept) {
		unfailed[t.Epoch] = !t.Failure()
	}
	for i, epoch := range kept {
		if fine, known := unfailed[epoch]; known && !fine || !known && i >= OutputsKept {
			return epoch
		}
	}
	return 0
}

// Output returns what is kept of a term's output, or for epoch 0 of the latest.
func (s *Service) Output(ctx context.Context, name string, epoch int64) (Output, error) {
	// A lease whose retain has run out is unknown at once, though its output is deleted later.
	if _, err := s.submit(ctx, name, rules.Get{}, batch.Ordinary); err != nil {
		return Output{}, err
	}
	o, err := readOutsideRounds(ctx, s, func(ctx context.Context) (Output, error) { return s.store.Output(ctx, name, epoch) })
	if err == nil && o.Epoch == 0 {
		err = &rules.Refusal{Code: rules.NotFound, Detail: "No such output is kept. A lease keeps its last 10 outputs and its latest failure's, if its jobs send them."}
	}
	return o, err
}

// OutputEpochs returns the epochs that have output, newest first.
func (s *Service) OutputEpochs(ctx context.Context, name string) ([]int64, error) {
	kept, err := readOutsideRounds(ctx, s, func(ctx context.Context) ([][]int64, error) { return s.store.OutputEpochs(ctx, []string{name}) })
	if err != nil {
		return nil, err
	}
	return kept[0], nil
}
