// Package testdb gives tests a real Postgres.
//
// [URL] uses the server at LEASESVC_TEST_DATABASE_URL if that is set (its role
// must be able to create roles and databases), else a container of
// LEASESVC_TEST_POSTGRES_IMAGE, else installed Postgres binaries, else Docker.
//
// [NewCluster] always needs the binaries, which are looked for in
// LEASESVC_TEST_POSTGRES_BIN, on PATH, and where Debian puts them.
package testdb

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// patience bounds every wait. It is long because test machines are busy.
const patience = 90 * time.Second

const urlVariable = "LEASESVC_TEST_DATABASE_URL"

var sharedAdminURL = sync.OnceValues(func() (string, error) {
	if given := os.Getenv(urlVariable); given != "" {
		return given, nil
	}
	if image := os.Getenv("LEASESVC_TEST_POSTGRES_IMAGE"); image != "" {
		return startContainer(image)
	}
	if _, missing := binDir(); missing != nil {
		adminURL, err := startContainer("postgres:18-alpine")
		if err != nil {
			return "", fmt.Errorf("%w; or start Docker (%w); or set %s", missing, err, urlVariable)
		}
		return adminURL, nil
	}
	n, err := newPrimary(nil)
	if err != nil {
		return "", err
	}
	return n.url("postgres", "postgres"), nil
})

// URL returns a fresh empty database, owned by an ordinary role of its own, on
// a Postgres that the whole test process shares.
func URL(t testing.TB) string {
	t.Helper()
	adminURL, err := sharedAdminURL()
	must(t, err)
	u, err := url.Parse(adminURL)
	must(t, err)

	name, password := "test_"+strings.ToLower(rand.Text()[:12]), rand.Text()
	must(t, createDatabase(adminURL, name, password))
	// Dropping costs a checkpoint, so it is kept for a server that outlives the tests.
	if os.Getenv(urlVariable) != "" {
		t.Cleanup(func() { Exec(t, adminURL, "DROP DATABASE "+name+" WITH (FORCE)", "DROP ROLE "+name) })
	}
	u.User, u.Path = url.UserPassword(name, password), "/"+name
	return u.String()
}

func createDatabase(adminURL, name, password string) error {
	return execute(adminURL,
		fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s' ROLE CURRENT_USER", name, password),
		fmt.Sprintf("CREATE DATABASE %s OWNER %[1]s TEMPLATE template0 ENCODING 'UTF8'", name))
}

// Exec runs each statement in turn, on one new connection.
func Exec(t testing.TB, databaseURL string, statements ...string) {
	t.Helper()
	must(t, execute(databaseURL, statements...))
}

// Value returns the one value that query selects.
func Value[T any](t testing.TB, databaseURL, query string) T {
	t.Helper()
	var v T
	must(t, scan(databaseURL, query, &v))
	return v
}

// Await returns once query selects true. Until then it may fail, and so may connecting.
func Await(t testing.TB, databaseURL, query string) {
	t.Helper()
	must(t, await(databaseURL, query))
}

func await(databaseURL, query string) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		var done bool
		err := scan(databaseURL, query, &done)
		if err == nil && done {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("never true: %s", query), err)
		}
	}
}

func scan[T any](databaseURL, query string, into *T) error {
	return connected(databaseURL, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, query, pgx.QueryExecModeSimpleProtocol).Scan(into)
	})
}

func execute(databaseURL string, statements ...string) error {
	return connected(databaseURL, func(ctx context.Context, conn *pgx.Conn) error {
		for _, s := range statements {
			if _, err := conn.Exec(ctx, s); err != nil {
				return fmt.Errorf("%s: %w", s, err)
			}
		}
		return nil
	})
}

func connected(databaseURL string, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(ctx, conn)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testdb: %v", err)
	}
}
