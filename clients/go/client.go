package leasesvc

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Config says how to reach the service.
type Config struct {
	// URLs are servers that share one database. The client stays with one
	// until it fails, then moves to the next.
	URLs []string
	// APIKey is sent as a bearer token. Space or quotes around it, and a NAME=
	// before it, are dropped.
	APIKey string
	// APIKeyFunc supplies the key in place of APIKey. New calls it, and it is
	// called again after a server refuses the key, so that a rotation ends no
	// term. Calls never overlap.
	APIKeyFunc func() (string, error)
	// TLS supplies a private CA in RootCAs, or a client certificate.
	TLS *tls.Config
	// Transport replaces the client's own, and excludes TLS. An
	// [*http.Transport] is cloned, so that connections which fall silent can be
	// abandoned. Any other kind has to notice such connections itself.
	Transport http.RoundTripper
	// RetryFor limits how long a call goes on trying while no server answers,
	// before it returns [ErrUnavailable]. The default is 10 seconds. However
	// short it is, every URL is tried once. A server that is alive and still
	// working on a try is waited for beyond it, for up to 27 seconds.
	RetryFor time.Duration
	// OnEvent hears of the grants, failed renewals, losses and ends of the terms
	// that the client renews, for logs and metrics. It is called in order, on a
	// goroutine of its own, so it may be slow without delaying a renewal.
	OnEvent func(Event)
}

// String leaves out the key, and the URLs, which may hold one.
func (c Config) String() string { return fmt.Sprintf("leasesvc.Config(%d URLs)", len(c.URLs)) }

// GoString is the same as String.
func (c Config) GoString() string { return c.String() }

// LogValue is the same as String.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }

// Client talks to the service. It is safe for concurrent use. Share one: it
// gathers the renewals of all its terms into few requests.
type Client struct {
	servers  *servers
	key      *apiKey
	keeper   *keeper
	events   *eventQueue
	retryFor time.Duration
	now      func() instant
}

// New checks the configuration. It makes no request.
func New(config Config) (*Client, error) {
	if len(config.URLs) == 0 {
		return nil, invalid("URLs", "is empty: give at least one server, such as http://127.0.0.1:8080")
	}
	if config.RetryFor < 0 {
		return nil, invalid("RetryFor", "is negative")
	}
	if config.TLS != nil && config.Transport != nil {
		return nil, invalid("TLS", "cannot be combined with Transport: configure TLS on the transport")
	}
	key, err := newAPIKey(config)
	if err != nil {
		return nil, err
	}
	pool := &servers{transport: config.Transport, count: len(config.URLs)}
	if pool.transport == nil {
		pool.transport = defaultTransport(config.TLS)
	}
	for i, raw := range config.URLs {
		raw = strings.TrimSpace(raw)
		u, err := url.Parse(raw)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(raw, "?#,") {
			// The text is not repeated, since it may hold a password.
			return nil, invalid("URL", fmt.Sprintf("number %d must be one address of the form http[s]://host[:port][/path]", i+1))
		}
		pool.add(u)
	}
	c := &Client{
		servers: pool, key: key, events: &eventQueue{hook: config.OnEvent},
		retryFor: cmp.Or(config.RetryFor, defaultRetryFor), now: readClocks,
	}
	c.keeper = &keeper{client: c}
	if transport, ok := config.Transport.(testTransport); ok {
		transport.ControlTerms(c.keeper.renewNow, c.keeper.loseTerms)
	}
	return c, nil
}

// Close closes idle connections, and gives OnEvent up to a second to catch up.
// It does not end any term, and the client can still be used.
func (c *Client) Close() {
	c.servers.closeIdle()
	c.events.flush()
}

// String keeps fmt from printing the client's insides, where the key is.
func (c *Client) String() string { return fmt.Sprintf("leasesvc.Client(%d URLs)", c.servers.count) }
