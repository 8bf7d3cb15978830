package alerts

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/leasesvc/leasesvc/internal/text"
)

const maxURL = 2048

// Target is a receiver of alerts. Its URL and Secret must never be shown.
type Target struct {
	// ID is given by the store. A later target has a higher one.
	ID        int64
	Name      string
	Format    Format
	Prefix    string
	URL       string
	Secret    string // a webhook's signing secret, or PagerDuty's routing key
	CreatedAt time.Time

	// Queued counts the messages that wait, and Dropped those that gave way to a later one.
	Queued, Dropped int64
	SentAt          time.Time
	// Error is that of the last try that failed, which was at FailedAt.
	Error    string
	FailedAt time.Time
	// RestsUntil is the end of the receiver's last rest.
	RestsUntil time.Time
}

// Failing reports whether the latest delivery had an error, or left a message
// waiting that has had one.
func (t Target) Failing() bool { return t.Error != "" && !t.FailedAt.Before(t.SentAt) }

// NewTarget checks a target, and makes a webhook's signing secret. With no format,
// the URL's host chooses one. Its errors quote nothing, since the URL may have
// been typed in any of the places.
func NewTarget(name, address string, format Format, prefix string) (Target, error) {
	t := Target{Name: name, Format: format, Prefix: prefix, URL: strings.TrimSpace(address)}
	if err := text.Label(name); err != nil {
		return Target{}, fmt.Errorf("the target's name %w", err)
	}
	if strings.Contains(name, "://") {
		return Target{}, errors.New("the target's name looks like a URL: give the name first, and then the URL")
	}
	if err := checkPrefix(prefix); err != nil {
		return Target{}, err
	}
	if format == PagerDuty && !strings.Contains(t.URL, "/") {
		t.URL = pagerDutyURL + "?routing_key=" + url.QueryEscape(t.URL)
	}
	u, err := parseURL(t.URL)
	if err != nil {
		return Target{}, fmt.Errorf("the URL %w", err)
	}
	switch t.Format = cmp.Or(format, formatOf(u)); {
	case t.Format == Webhook:
		key := make([]byte, 32)
		_, _ = rand.Read(key)
		t.Secret = "whsec_" + base64.StdEncoding.EncodeToString(key)
	case t.Format == PagerDuty:
		t.URL, t.Secret, err = splitRoutingKey(*u)
	case chats[t.Format] == nil:
		err = errors.New("the format must be " + Formats)
	}
	return t.native(), err
}

// parseURL's errors read as the end of a sentence, and quote nothing.
func parseURL(address string) (*url.URL, error) {
	if err := text.Free(address, maxURL); err != nil {
		return nil, err
	}
	if strings.ContainsFunc(address, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return nil, errors.New("contains a space or an invisible character")
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("must have the form https://HOST/PATH or http://HOST/PATH, with no quotes or other text around it")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("must have a port from 1 to 65535")
	}
	return u, nil
}

func checkPrefix(prefix string) error {
	if prefix == "" {
		return nil
	}
	if err := text.Prefix(prefix); err != nil {
		return fmt.Errorf("the prefix %w", err)
	}
	if strings.HasSuffix(prefix, "*") {
		return errors.New("the prefix is plain text, not a pattern: leave out the *")
	}
	return nil
}

// Add stores a new target.
func Add(ctx context.Context, store Store, t Target) error {
	if added, err := store.AddTarget(ctx, t); added || err != nil {
		return err
	}
	switch _, err := Find(ctx, store, t.Name); {
	case err == nil:
		return fmt.Errorf("a target named %q exists: remove it, or choose another name", t.Name)
	case errors.Is(err, errNoTarget):
		return fmt.Errorf("there are %d targets, which is the limit: remove one", MaxTargets)
	default:
		return err
	}
}

// errNoTarget does not quote the name, which may be a URL.
var errNoTarget = errors.New("no target has that name: give its name from 'leasesvc alerts list'")

// Find returns the target with this name.
func Find(ctx context.Context, store Store, name string) (Target, error) {
	overview, err := store.AlertOverview(ctx)
	if err != nil {
		return Target{}, err
	}
	i := slices.IndexFunc(overview.Targets, func(t Target) bool { return t.Name == name })
	if i < 0 {
		return Target{}, errNoTarget
	}
	return overview.Targets[i], nil
}

// AwaitSweep reports whether a server has swept with every target in view,
// or does within the limit.
func AwaitSweep(ctx context.Context, store Store, limit time.Duration) (bool, error) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		overview, err := store.AlertOverview(ctx)
		if err != nil || len(overview.Targets) > 0 && !overview.hasUnsweptTarget() {
			return err == nil, err
		}
	}
	return false, nil
}

func (o Overview) hasUnsweptTarget() bool { return o.SweptAt.Before(o.newestTarget().CreatedAt) }

func (o Overview) newestTarget() Target { return o.Targets[len(o.Targets)-1] }
