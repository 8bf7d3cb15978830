package dashboard

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode"

	terminal "github.com/buildkite/terminal-to-html/v3"

	"github.com/leasesvc/leasesvc/internal/text"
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
		o.Text, o.Truncated = asOnTerminal(kept.Text)
		o.Truncated = o.Truncated || kept.Truncated
	}
	// Whoever has just asked for a run is waiting to see that one.
	o.Stays = chosen != 0 || o.Text != "" && !r.Queued()
	return o, err
}

// linesShown bounds the screen's memory, since each line takes over 1 KiB, even a blank one.
const linesShown = 2000

// moves are the only escape sequences that the library gets. It takes some others for text, a huge count
// makes it panic or loop for ever, and each return to a saved position can add a screen of lines.
var moves = regexp.MustCompile(`^\x1b\[\d{0,4}(;\d{0,4})?[A-HJK]$`)

// asOnTerminal is the text that a terminal would be left with, and whether its start has scrolled
// away. It marks other characters that would be invisible, or would reorder the text.
func asOnTerminal(output string) (shown string, cut bool) {
	screen, _ := terminal.NewScreen(terminal.WithMaxSize(0, linesShown)) // this option cannot fail
	_, _ = screen.Write([]byte(text.Escapes.ReplaceAllStringFunc(output, moves.FindString)))
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\t' && c != '\n' || unicode.Is(unicode.Bidi_Control, c) {
			return unicode.ReplacementChar
		}
		return c
	}, screen.AsPlainText()), screen.LinesScrolledOut > 0
}
