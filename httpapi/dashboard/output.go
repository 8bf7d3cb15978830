package dashboard

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/leasesvc/leasesvc/lease"
)

// shownOutput is what one term printed.
type shownOutput struct {
	lease.Output
	// Kept are the epochs that have output, newest first.
	Kept []int64
}

// Has reports whether that term's output is kept.
func (o shownOutput) Has(epoch int64) bool { return slices.Contains(o.Kept, epoch) }

// readOutput never shows another term's output in place of one that is missing,
// since an old success would pass for the failure's last words.
func readOutput(ctx context.Context, s *lease.Service, name string, epoch int64) (o shownOutput, err error) {
	o.Epoch = epoch
	if o.Kept, err = s.OutputEpochs(ctx, name); err != nil || !o.Has(epoch) {
		return o, err
	}
	if o.Output, err = s.Output(ctx, name, epoch); errors.Is(err, lease.ErrUnavailable) || errors.Is(err, lease.ErrOverloaded) {
		return o, err
	} else if err != nil {
		return shownOutput{}, nil // it was dropped just now
	}
	o.Text = plainText(o.Text)
	return o, nil
}

// terminalCodes are the sequences that set colours and move the cursor.
var terminalCodes = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]")

// plainText drops terminal codes, and marks other characters that would be
// invisible or would reorder the text.
func plainText(output string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && !strings.ContainsRune("\t\n\r", c) || unicode.Is(unicode.Bidi_Control, c) {
			return unicode.ReplacementChar
		}
		return c
	}, terminalCodes.ReplaceAllString(output, ""))
}
