package lease

import (
	"context"
	"errors"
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

// OutputStore is a Store that keeps output.
type OutputStore interface {
	// SaveOutput replaces the term's output. It then drops all but the latest
	// OutputsKept and the one with the spared epoch.
	SaveOutput(ctx context.Context, name string, o Output, spared int64) error
	// OutputEpochs returns the epochs that have output, newest first.
	OutputEpochs(ctx context.Context, name string) ([]int64, error)
	// Output returns the output with that epoch, or for 0 the latest. It has
	// epoch 0 if there is none.
	Output(ctx context.Context, name string, epoch int64) (Output, error)
}

var errNoCapability = errors.New("this store lacks the capability")

// SaveOutput keeps the end of a text with the current or recent term that has the secret.
func (s *Service) SaveOutput(ctx context.Context, name, secret, text string, truncated bool) error {
	store, ok := s.store.(OutputStore)
	if !ok {
		return errNoCapability
	}
	st, err := s.decide(ctx, name, rules.Recognise{Secret: secret}, batch.Ordinary)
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
	_, err = write(ctx, s, func(ctx context.Context) (struct{}, error) {
		spared, err := s.latestFailure(ctx, store, st)
		if err == nil {
			err = store.SaveOutput(ctx, name, o, spared)
		}
		return struct{}{}, err
	})
	return err
}

// latestFailure is the epoch of the newest output whose term failed, or 0. An
// output that is older than the history was spared as a failure before.
func (s *Service) latestFailure(ctx context.Context, store OutputStore, st rules.Status) (int64, error) {
	epochs, err := store.OutputEpochs(ctx, st.Name)
	if err != nil || len(epochs) < OutputsKept {
		return 0, err
	}
	terms, err := s.store.History(ctx, st.Name, rules.HistoryKept)
	if err != nil {
		return 0, err
	}
	unfailed := map[int64]bool{st.Epoch: true}
	for _, t := range withUnwritten(st, terms, rules.HistoryKept) {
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
	store, ok := s.store.(OutputStore)
	if !ok {
		return Output{}, errNoCapability
	}
	// An older server forgets a lease without its output.
	if _, err := s.decide(ctx, name, rules.Get{}, batch.Ordinary); err != nil {
		return Output{}, err
	}
	o, err := query(ctx, s, func(ctx context.Context) (Output, error) { return store.Output(ctx, name, epoch) })
	if err == nil && o.Epoch == 0 {
		err = &rules.Refusal{Code: rules.NotFound, Detail: "No such output is kept. A lease keeps its last 10 outputs and its latest failure's, if its jobs send them."}
	}
	return o, err
}

// OutputEpochs returns the epochs that have output, newest first.
func (s *Service) OutputEpochs(ctx context.Context, name string) ([]int64, error) {
	store, ok := s.store.(OutputStore)
	if !ok {
		return nil, errNoCapability
	}
	return query(ctx, s, func(ctx context.Context) ([]int64, error) { return store.OutputEpochs(ctx, name) })
}
