package store_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/internal/server/store"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestClientCertificatesAreSentAndTheServersIsVerified(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewCluster(t)
	files, strangers := cluster.RequireCertificates(), testdb.NewCertificates(t)
	try := func(hosts string, options ...string) error {
		u, err := url.Parse(cluster.URL())
		must(t, err)
		u.Host, u.RawQuery = strings.ReplaceAll(hosts, "PORT", u.Port()), strings.Join(options, "&")
		db, err := store.Open(t.Context(), u.String(), store.Options{Migrate: true})
		if err != nil {
			return err
		}
		defer db.Close()
		return commit(t.Context(), db)
	}
	identity, trust := "sslcert="+files.Client+"&sslkey="+files.ClientKey, "sslrootcert="+files.Authority

	for _, mode := range []string{"prefer", "require", "verify-ca", "verify-full"} {
		if err := try("127.0.0.1:PORT", "sslmode="+mode, identity, trust); err != nil {
			t.Errorf("%s: %v", mode, err)
		}
	}
	// Each host is checked against its own name, and gets the certificate.
	must(t, try("localhost:PORT,127.0.0.1:PORT", "sslmode=verify-full", identity, trust))

	for want, err := range map[string]error{
		"requires a valid client certificate": try("127.0.0.1:PORT", "sslmode=verify-full", trust),
		"unknown authority":                   try("127.0.0.1:PORT", "sslmode=verify-full", identity, "sslrootcert="+strangers.Authority),
		"to match localhost":                  try("localhost:PORT", "sslmode=verify-full", identity, trust),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
