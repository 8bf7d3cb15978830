package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/width"
)

// show prints the reply as one line of JSON if that was asked for, else the rows.
func show[Reply any](c *call, reply Reply, rows [][]string) error {
	if !c.json {
		return writeTable(c.cmd.OutOrStdout(), rows)
	}
	return writeJSON(c.cmd.OutOrStdout(), reply)
}

// writeJSON writes one line.
func writeJSON[Value any](w io.Writer, value Value) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	// JSON leaves some characters as they are that a terminal would obey.
	var line strings.Builder
	for _, r := range string(data) {
		if unicode.IsGraphic(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(w, line.String())
	return err
}

// newLogger takes the value of --log-format.
func newLogger(w io.Writer, format string, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// writeTable aligns rows of equal length. Unlike text/tabwriter, it knows that
// some characters take two columns and some none.
func writeTable(w io.Writer, rows [][]string) error {
	widths := map[int]int{}
	for _, row := range rows {
		for i := range row {
			row[i] = cmp.Or(printable(row[i]), "-")
			widths[i] = max(widths[i], columns(row[i]))
		}
	}
	var table strings.Builder
	for _, row := range rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			table.WriteString(cell + strings.Repeat(" ", widths[i]-columns(cell)+2))
		}
		table.WriteString(row[last] + "\n")
	}
	_, err := io.WriteString(w, table.String())
	return err
}

func columns(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

// excerpt is the start of a text that may be too long for a cell or a message.
func excerpt(text string) string {
	const limit = 40
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}

// span writes a duration in its two largest units.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second), "00s")
	case d < 2*day:
		return strings.TrimSuffix(fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute), "00m")
	}
	return strings.TrimSuffix(fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour), "00h")
}

// relative, clock and moment write nothing for the zero time.
func relative(t time.Time) string {
	switch d := time.Until(t); {
	case t.IsZero():
		return ""
	case d.Abs() < time.Second:
		return "just now"
	case d > 0:
		return "in " + span(d)
	default:
		return span(d.Abs()) + " ago"
	}
}

func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05 MST")
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return clock(t) + " (" + relative(t) + ")"
}
