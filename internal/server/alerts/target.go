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

// Format is how a target's messages are written.
type Format string

// The formats.
const (
	Webhook Format = "webhook"
	Slack   Format = "slack"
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
	Secret    string
	CreatedAt time.Time

	// Queued counts the messages that wait, and Dropped those that were given up.
	Queued, Dropped int64
	SentAt          time.Time
	// Error is that of the last try that failed, which was at FailedAt.
	Error    string
	FailedAt time.Time
}

// Failing reports whether the latest delivery had an error.
func (t Target) Failing() bool { return t.Error != "" && !t.FailedAt.Before(t.SentAt) }

// NewTarget checks a target, and makes a webhook's signing secret. Its errors
// quote nothing, since the URL may have been typed in any of the places.
func NewTarget(name, address string, format Format, prefix string) (Target, error) {
	t := Target{Name: name, Format: format, Prefix: prefix, URL: strings.TrimSpace(address)}
	if err := text.Label(name); err != nil {
		return Target{}, fmt.Errorf("the target's name %w", err)
	}
	if strings.Contains(name, "://") {
		return Target{}, errors.New("the target's name looks like a URL: give the name first, and then the URL")
	}
	if err := cmp.Or(checkURL(t.URL), checkPrefix(prefix)); err != nil {
		return Target{}, err
	}
	switch format {
	case Webhook:
		key := make([]byte, 32)
		_, _ = rand.Read(key)
		t.Secret = "whsec_" + base64.StdEncoding.EncodeToString(key)
	case Slack:
	default:
		return Target{}, errors.New("the format must be webhook or slack")
	}
	return t, nil
}

func checkURL(address string) error {
	if err := text.Free(address, maxURL); err != nil {
		return fmt.Errorf("the URL %w", err)
	}
	if strings.ContainsFunc(address, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return errors.New("the URL contains a space or an invisible character")
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("the URL must have the form https://HOST/PATH or http://HOST/PATH, with no quotes or other text around it")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return errors.New("the URL's port must be from 1 to 65535")
	}
	return nil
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
	case errors.Is(err, ErrNoTarget):
		return fmt.Errorf("there are %d targets, which is the limit: remove one", MaxTargets)
	default:
		return err
	}
}

// ErrNoTarget does not quote the name, which may be a URL.
var ErrNoTarget = errors.New("no target has that name: give its name from 'leasesvc alerts list'")

// Find returns the target with this name.
func Find(ctx context.Context, store Store, name string) (Target, error) {
	overview, err := store.AlertOverview(ctx)
	if err != nil {
		return Target{}, err
	}
	i := slices.IndexFunc(overview.Targets, func(t Target) bool { return t.Name == name })
	if i < 0 {
		return Target{}, ErrNoTarget
	}
	return overview.Targets[i], nil
}
