package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// defaultConnections covers all that a server does at once: 8 rounds with two
	// calls each, a heartbeat, a poll, a readiness read, 2 scans, 2 other writes and
	// a key load. Connections are opened only when calls need them.
	defaultConnections = 24
	// defaultIdleTime is short because an open connection keeps Aurora awake.
	defaultIdleTime = 2 * time.Minute
	pgxIdleTime     = 30 * time.Minute

	undefinedObject = "42704"
)

// ErrSettings marks a fault in the URL, which trying again cannot mend.
var ErrSettings = errors.New("the Postgres URL is not valid")

// ignoredOptions are those of other drivers that nothing here depends on.
// Postgres would take each for a setting of its own, and refuse the connection.
var ignoredOptions = []string{
	// libpq. The store finds dead connections, and the primary, by itself.
	"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout",
	"load_balance_hosts", "sslcompression", "gssencmode", "gsslib", "gssdelegation", "fallback_application_name",
	// Prisma. Our schema is always leasesvc, and its pool is not ours.
	"schema", "pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size",
	"max_connection_lifetime", "max_idle_connection_lifetime", "sslaccept",
}

// refusedOptions ask for a protection that we cannot give, so they must not be
// ignored. Each has its advice.
var refusedOptions = map[string]string{
	"requiressl":               "use sslmode=require",
	"requirepeer":              "remove it",
	"sslcrl":                   "remove it, since revocation lists are not checked",
	"sslcrldir":                "remove it, since revocation lists are not checked",
	"ssl_min_protocol_version": "remove it, since TLS 1.2 is the minimum already",
	"ssl_max_protocol_version": "remove it",
	"sslidentity":              "give PEM files in sslcert and sslkey",
	"replication":              "remove it",
}

// configure returns settings that belong to the store alone.
func configure(url string, opts Options) (cfg *pgxpool.Config, err error) {
	if opts.Pool == nil {
		cfg, err = parse(url)
	} else if opts.Pool.ConnConfig == nil || opts.Pool.ConnConfig.LookupFunc == nil {
		err = errors.New("the pool's settings must come from its Config method, or from pgxpool.ParseConfig")
	} else {
		cfg = opts.Pool.Copy()
	}
	if err != nil {
		return nil, err
	}
	// What pgx chose for want of a setting gives way to our own defaults.
	if !strings.Contains(cfg.ConnString(), "pool_max_conns") && int(cfg.MaxConns) == max(4, runtime.NumCPU()) || cfg.MaxConns < 1 {
		cfg.MaxConns = int32(cmp.Or(opts.MaxConnections, defaultConnections))
	}
	if !strings.Contains(cfg.ConnString(), "pool_max_conn_idle_time") && cfg.MaxConnIdleTime == pgxIdleTime || cfg.MaxConnIdleTime <= 0 {
		cfg.MaxConnIdleTime = defaultIdleTime
	}
	cfg.HealthCheckPeriod = cfg.MaxConnIdleTime / 8
	limitConnecting(&cfg.ConnConfig.Config, opts.Pool != nil)
	return cfg, adoptOptions(&cfg.ConnConfig.Config)
}

// limitConnecting waits for a database that may be waking, but not for a host that
// is gone, or that keeps us from the next. A user's own dialer may have more to do.
func limitConnecting(c *pgconn.Config, ownDialer bool) {
	if c.ConnectTimeout > 0 {
		return
	}
	if c.ConnectTimeout = wakingLimit; len(hostsOf(c)) > 1 {
		c.ConnectTimeout = silenceLimit
	}
	if !ownDialer {
		c.DialFunc = (&net.Dialer{Timeout: silenceLimit}).DialContext
	}
}

// parse never passes on the parser's message, which can quote a password that
// is not where it should be.
func parse(url string) (*pgxpool.Config, error) {
	cfg, err := pgxpool.ParseConfig(url)
	// A slip in the punctuation makes the password part of the host or the database.
	if err == nil && !strings.ContainsAny(cfg.ConnConfig.Database+cfg.ConnConfig.Host, "@=") {
		return cfg, nil
	}
	if base, query, _ := strings.Cut(url, "?"); err != nil && strings.Contains(base, "@") {
		options := strings.Split(query, "&")
		for i, option := range options {
			name, _, hasValue := strings.Cut(option, "=")
			others := strings.Join(slices.Concat(options[:i], options[i+1:]), "&")
			if _, err := pgxpool.ParseConfig(base + "?" + others); err == nil && hasValue {
				return nil, fmt.Errorf("%w: check its option %q, and any file that this names", ErrSettings, name)
			}
		}
	}
	return nil, fmt.Errorf("%w: check its options and the files that they name, and percent-encode any of @ / ? # %% in the password", ErrSettings)
}

// adoptOptions deals with the options that pgx does not know.
func adoptOptions(c *pgconn.Config) error {
	options := map[string]string{}
	maps.Copy(options, c.RuntimeParams)
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if advice, refused := refusedOptions[name]; refused {
			return unsupported(name, advice)
		}
	}
	if options["gssencmode"] == "require" {
		return unsupported("gssencmode=require", "encrypt with sslmode=verify-full")
	}
	if options["sslaccept"] == "strict" && (c.TLSConfig == nil || c.TLSConfig.InsecureSkipVerify) {
		return unsupported("sslaccept=strict", "use sslmode=verify-full")
	}
	if addresses := options["hostaddr"]; addresses != "" {
		if err := pinAddresses(c, strings.Split(addresses, ",")); err != nil {
			return err
		}
	}
	options["application_name"] = cmp.Or(options["application_name"], options["fallback_application_name"], "leasesvc")
	maps.DeleteFunc(options, func(name, _ string) bool { return name == "hostaddr" || slices.Contains(ignoredOptions, name) })
	c.RuntimeParams = options
	return nil
}

func unsupported(option, advice string) error {
	return fmt.Errorf("%w: the option %s is not supported: %s", ErrSettings, option, advice)
}

// pinAddresses does what libpq's hostaddr does: each host is reached at the
// given address, and its name serves only to check the certificate.
func pinAddresses(c *pgconn.Config, addresses []string) error {
	hosts, pinned := hostsOf(c), map[string][]string{}
	for i, h := range hosts {
		network, _ := pgconn.NetworkAddress(h[0].Host, h[0].Port)
		if len(addresses) != len(hosts) || network != "tcp" || net.ParseIP(addresses[i]) == nil {
			return fmt.Errorf("%w: hostaddr needs one IP address for each host in the URL: remove it, and give the address as the host", ErrSettings)
		}
		pinned[h[0].Host] = append(pinned[h[0].Host], addresses[i])
	}
	c.LookupFunc = func(_ context.Context, host string) ([]string, error) { return pinned[host], nil }
	return nil
}

// explainRefusal says what to do if Postgres or a pooler refused a connection
// for an option that it does not know. Their message names the option.
func explainRefusal(err error) error {
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	if connecting && refused && (refusal.Code == undefinedObject || strings.HasPrefix(refusal.Message, "unsupported startup parameter")) {
		return fmt.Errorf("%w: remove the option that the database refuses: %s", ErrSettings, refusal.Message)
	}
	return err
}

func describe(c *pgconn.Config) string {
	var hosts []string
	for _, h := range hostsOf(c) {
		hosts = append(hosts, net.JoinHostPort(h[0].Host, strconv.Itoa(int(h[0].Port))))
	}
	return "postgres://" + c.User + "@" + strings.Join(hosts, ",") + "/" + c.Database
}
