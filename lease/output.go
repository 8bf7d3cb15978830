package lease

import (
	"context"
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

// SaveOutput keeps the end of a text with the current or recent term that has the secret.
func (s *Service) SaveOutput(ctx context.Context, name, secret, text string, truncated bool) error {
	st, err := s.submit(ctx, name, rules.Recognise{Secret: secret}, batch.Ordinary)
	if err != nil {
		return err
	}
	o := Output{Epoch: st.EpochOf(secret), Truncated: truncated}
	o.Text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
	if cut := len(o.Text) - MaxOutput; cut > 0 {
		for !utf8.RuneStart(o.Text[cut]) {
			cut++
		}
		o.Text, o.Truncated = o.Text[cut:], true
	}
	_, err = writeOutsideRounds(ctx, s, func(ctx context.Context) (struct{}, error) {
		spared, err := s.latestFailure(ctx, st)
		if err == nil {
			err = s.store.SaveOutput(ctx, name, o, spared)
		}
		return struct{}{}, err
	})
	return err
}

// latestFailure is the epoch of the newest output whose term failed, or 0. An
// output that is older than the history was spared as a failure before.
func (s *Service) latestFailure(ctx context.Context, st rules.Status) (int64, error) {
	epochs, err := s.store.OutputEpochs(ctx, st.Name)
	if err != nil || len(epochs) < OutputsKept {
		return 0, err
	}
	terms, err := s.store.Histories(ctx, []string{st.Name}, rules.HistoryKept)
	if err != nil {
		return 0, err
	}
	unfailed := map[int64]bool{st.Epoch: true}
	for _, t := range withUnwritten(st, terms[0], rules.HistoryKept) {
		unfailed[t.Epoch] = !t.Failure()
	}
	for i, epoch := range epochs {
		if fine, known := unfailed[epoch]; known && !fine || !known && i >= OutputsKept {
			return epoch, nil
		}
	}
	return 0, nil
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
	return readOutsideRounds(ctx, s, func(ctx context.Context) ([]int64, error) { return s.store.OutputEpochs(ctx, name) })
}
