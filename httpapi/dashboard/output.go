package dashboard

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode"

	terminal "github.com/buildkite/terminal-to-html/v3"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// shownOutput is what one term printed.
type shownOutput struct {
	lease.Output
	// Term is nil if it has left the history.
	Term *rules.Ended
	// Stays says that a refresh should keep to this term, since somebody may be reading it.
	Stays bool
	// Kept are the epochs that have output, newest first.
	Kept []int64
}

// Has reports whether that term's output is kept.
func (o shownOutput) Has(epoch int64) bool { return slices.Contains(o.Kept, epoch) }

// readOutput reads the chosen term's output, or for 0 the latest term's. It never shows another's
// in place of one that is missing, since an old success would pass for the failure's last words.
func readOutput(ctx context.Context, s *lease.Service, r *row, ended []rules.Ended, chosen int64) (o shownOutput, err error) {
	o.Epoch = cmp.Or(chosen, r.Epoch)
	terms := r.withOpenTerm(ended)
	if i := slices.IndexFunc(terms, func(t rules.Ended) bool { return t.Epoch == o.Epoch }); i >= 0 {
		o.Term = &terms[i]
	}
	if o.Kept, err = s.OutputEpochs(ctx, r.Name); err == nil && o.Has(o.Epoch) {
		var kept lease.Output
		if kept, err = s.Output(ctx, r.Name, o.Epoch); rules.RefusalOf(err) != nil { // it was dropped just now
			o.Kept, err = nil, nil
		}
		o.Text, o.Truncated = asOnTerminal(kept.Text), kept.Truncated
	}
	// Whoever has just asked for a run is waiting to see that one.
	o.Stays = chosen != 0 || o.Text != "" && !r.Queued()
	return o, err
}

// colours are dropped first, since the library takes those with colons for text.
var colours = regexp.MustCompile("\x1b\\[[0-9;:]*m")

// asOnTerminal is the text that a terminal would be left with. It marks other
// characters that would be invisible, or would reorder the text.
func asOnTerminal(output string) string {
	screen, _ := terminal.NewScreen() // only an option can fail
	_, _ = screen.Write([]byte(colours.ReplaceAllString(output, "")))
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\t' && c != '\n' || unicode.Is(unicode.Bidi_Control, c) {
			return unicode.ReplacementChar
		}
		return c
	}, screen.AsPlainText())
}
