package lease

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// Reserved begins the names of the server's own leases. It is not printable, so
// no user can name one, and it sorts after all that a list covers.
const Reserved = string(unicode.MaxRune)

// A page that the filter has thinned is filled from refillPage rows at a time, and from refillLimit at most.
const (
	refillPage  = 250
	refillLimit = 5000
)

// Filter selects leases to list.
type Filter struct {
	// Prefixes keeps the names that start with any of them. For all, give "".
	Prefixes []string
	State    rules.State // empty for any
	Subset   Subset
	// Attention keeps the leases that are in Trouble.
	Attention bool
	// Containing keeps the names that have this part, in any case.
	Containing string
	// Keep, if set, has the last word.
	Keep  func(rules.Status) bool
	After string
	Limit int
}

func (f Filter) scan() Scan {
	scan := Scan{Subset: f.Subset}
	if f.State != "" {
		scan.Live = new(f.State != rules.StateFree)
	}
	if f.Attention {
		scan.Subset |= Troubled
	}
	if f.Containing != "" {
		scan.Like = likePattern(f.Containing)
	}
	return scan
}

// likePattern matches all names that contain the text. Databases fold only ASCII, so other letters that have a case match anything.
func likePattern(text string) string {
	return "%" + strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.SimpleFold(r) != r {
			return '%'
		}
		return r
	}, strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`).Replace(text)) + "%"
}

func (f Filter) keeps(st rules.Status) bool {
	// A group's row is no lease to its users, until it needs attention.
	if st.Fleet != nil && st.Epoch == 0 && st.Paused == nil && st.Trouble() == "" {
		return false
	}
	if f.Containing != "" && !strings.Contains(strings.ToUpper(st.Name), strings.ToUpper(f.Containing)) {
		return false
	}
	return st.Exists() && (f.State == "" || st.State() == f.State) && (!f.Attention || st.Trouble() != "") && (f.Keep == nil || f.Keep(st))
}

// Listing is one page of leases, by name.
type Listing struct {
	Leases []rules.Status
	// Next, if set, is the After of the next page. That may follow a short one.
	Next string
	// Clock is the database's. It is zero if the filter has no prefix.
	Clock time.Time
}

// List returns the first leases that the filter keeps.
func (s *Service) List(ctx context.Context, f Filter) (Listing, error) {
	var l Listing
	scan := f.scan()
	for _, prefix := range outermost(f.Prefixes) {
		// Names are printable, so \x01 sorts before any character in them.
		scan.From, scan.To = max(prefix, f.After+"\x01"), prefix+Reserved
		if err := s.listFrom(ctx, f, scan, &l); err != nil {
			return Listing{}, err
		}
		if l.Next != "" {
			break
		}
	}
	return l, nil
}

// listFrom adds one prefix's leases. The store also finds rows that the filter drops,
// such as running jobs that are not in trouble, so it may have to be asked again.
func (s *Service) listFrom(ctx context.Context, f Filter, scan Scan, l *Listing) error {
	// One more than is wanted tells whether there is a next page.
	scan.Limit = f.Limit - len(l.Leases) + 1
	for seen := 0; ; scan.From, scan.Limit = l.Next+"\x01", max(scan.Limit, refillPage) {
		page, err := readOutsideRounds(ctx, s, func(ctx context.Context) (Page, error) { return s.store.Scan(ctx, scan) })
		if err != nil {
			return err
		}
		l.Clock, l.Next = page.Clock, page.Stopped
		for _, r := range page.Records {
			st := rules.NewDraft(rules.Row{Record: r}, page.Era, page.Clock).Status()
			if s.reportTrouble(st); !f.keeps(st) {
				continue
			}
			if len(l.Leases) == f.Limit {
				l.Next = l.Leases[f.Limit-1].Name
				return nil
			}
			l.Leases = append(l.Leases, st)
		}
		if len(page.Records) < scan.Limit {
			return nil
		}
		l.Next = page.Records[scan.Limit-1].Name
		if seen += scan.Limit; seen >= refillLimit {
			return nil
		}
	}
}

// outermost sorts prefixes and drops those that another one covers.
func outermost(prefixes []string) []string {
	var kept []string
	for _, p := range slices.Sorted(slices.Values(prefixes)) {
		if len(kept) == 0 || !strings.HasPrefix(p, kept[len(kept)-1]) {
			kept = append(kept, p)
		}
	}
	return kept
}

// QueueSizes counts each lease's live candidates. Unlike Get it stays out of
// the rounds, so that an overview never delays a renewal.
func (s *Service) QueueSizes(ctx context.Context, names []string) (map[string]int, error) {
	queues, err := readOutsideRounds(ctx, s, func(ctx context.Context) ([][]rules.Candidate, error) { return s.store.Queues(ctx, names) })
	sizes := map[string]int{}
	for i, queue := range queues {
		sizes[names[i]] = len(queue)
	}
	return sizes, err
}

// Peek reads leases by name, without their queues and slots. Like QueueSizes it stays out of the rounds.
func (s *Service) Peek(ctx context.Context, names []string) (leases []rules.Status, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	snap, err := readOutsideRounds(ctx, s, func(ctx context.Context) (rules.Snapshot, error) { return s.read(ctx, names) })
	for _, row := range snap.Rows {
		leases = append(leases, rules.NewDraft(rules.Row{Record: row.Record}, snap.Era, snap.Clock).Status())
	}
	return leases, err
}

// CountOneUse counts the one-use names with those prefixes, and stops at the limit.
func (s *Service) CountOneUse(ctx context.Context, prefixes []string, limit int) (count int, err error) {
	for _, prefix := range outermost(prefixes) {
		n, err := readOutsideRounds(ctx, s, func(ctx context.Context) (int, error) {
			return s.store.CountOneUse(ctx, prefix, prefix+Reserved, limit-count)
		})
		if count += n; err != nil || count == limit {
			return count, err
		}
	}
	return count, nil
}
