// Package migrations holds each store's schema and applies it.
//
// Tables are in numbered files, and a released one is never edited. The functions
// for Postgres stand once, in functions.sql. A server works only on the schema of
// its own release, so a migration stops all the older ones.
package migrations

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/source/iofs"
)

//go:embed postgres/*.sql sqlite/*.sql
var files embed.FS

//go:embed functions.sql
var postgresFunctions string

// Version is the number of this release's last migration, for both stores.
const Version = 3

// Conn is one database connection.
type Conn interface {
	// Exec runs a script.
	Exec(script string) error
	// QueryInt runs a query that yields one integer.
	QueryInt(query string) (int, error)
}

// Schema is the migrations for one kind of database.
type Schema struct {
	dir string
	// begin starts a transaction that excludes other migrators, and makes the
	// version table if there is none.
	begin        string
	versionTable string
	hasVersion   string
	// functions follows the last migration of each upgrade.
	functions string
}

// Postgres returns the schema for Postgres.
func Postgres() Schema {
	return Schema{
		dir: "postgres",
		// A frozen migrator is thrown out. A role may own a schema that it could
		// not have created. Renewals queue behind a statement that waits for a
		// lock, so it may wait only briefly.
		begin: `BEGIN ISOLATION LEVEL READ COMMITTED;
			SET LOCAL idle_in_transaction_session_timeout = '5s';
			SELECT pg_advisory_xact_lock(hashtextextended('leasesvc migrations', 0));
			DO $$ BEGIN
				IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'leasesvc') THEN CREATE SCHEMA leasesvc; END IF;
			END $$;
			CREATE TABLE IF NOT EXISTS leasesvc.schema_version (version integer NOT NULL);
			SET LOCAL lock_timeout = '100ms'`,
		functions:    postgresFunctions,
		versionTable: "leasesvc.schema_version",
		hasVersion:   `SELECT count(*) FROM pg_tables WHERE schemaname = 'leasesvc' AND tablename = 'schema_version'`,
	}
}

// SQLite returns the schema for SQLite.
func SQLite() Schema {
	return Schema{
		dir:          "sqlite",
		begin:        `BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)`,
		versionTable: "schema_version",
		hasVersion:   `SELECT count(*) FROM sqlite_schema WHERE name = 'schema_version'`,
	}
}

// The errors for a schema that is not this release's.
var (
	ErrBehind = errors.New("the database's schema is missing or out of date: run 'leasesvc migrate'")
	ErrAhead  = errors.New("the database's schema is from a later release: upgrade this program, or restore a backup to go back")
)

// Check reports, without taking a lock, whether this release can use the database.
func (s Schema) Check(c Conn) error {
	version, err := c.QueryInt(s.hasVersion)
	if err == nil && version > 0 {
		version, err = s.version(c)
	}
	switch {
	case err == nil && version < Version:
		return ErrBehind
	case err == nil && version > Version:
		return ErrAhead
	}
	return err
}

func (s Schema) version(c Conn) (int, error) {
	return c.QueryInt("SELECT coalesce(max(version), 0) FROM " + s.versionTable)
}

// lockPause is how long servers are left in peace after a migration has failed
// to get its locks.
const lockPause = 400 * time.Millisecond

// Apply brings the database up to date in one transaction, so that a migrator
// that is killed leaves nothing to repair. While a reader such as pg_dump is in
// its way it tries again, until the connection's own context ends.
func (s Schema) Apply(c Conn) error {
	for {
		err := s.Check(c)
		if !errors.Is(err, ErrBehind) {
			return err
		}
		if err = s.applyOnce(c); err == nil {
			return nil
		}
		_ = c.Exec("ROLLBACK")
		if !isLockFailure(err) {
			return fmt.Errorf("migrating: %w", err)
		}
		time.Sleep(lockPause)
	}
}

func isLockFailure(err error) bool {
	const lockNotAvailable, deadlockDetected = "55P03", "40P01"
	var coded interface{ SQLState() string }
	return errors.As(err, &coded) && (coded.SQLState() == lockNotAvailable || coded.SQLState() == deadlockDetected)
}

func (s Schema) applyOnce(c Conn) error {
	if err := c.Exec(s.begin); err != nil {
		return err
	}
	// Another server, perhaps a newer one, may have got here first.
	if err := s.Check(c); !errors.Is(err, ErrBehind) {
		return errors.Join(err, c.Exec("COMMIT"))
	}
	d := &driver{schema: s, conn: c}
	if err := d.gather(); err != nil {
		return err
	}
	// The commit travels with the changes, so that a migrator that is frozen or
	// far away never sits on their locks.
	return c.Exec(d.script.String() + s.functions + "COMMIT")
}

// driver has golang-migrate write the steps that are due into one script. The
// stock drivers take session locks, which PgBouncer breaks, and stay dirty
// after a kill.
type driver struct {
	schema Schema
	conn   Conn
	script strings.Builder
}

func (d *driver) gather() error {
	source, err := iofs.New(files, d.schema.dir)
	if err != nil {
		return err
	}
	m, err := migrate.NewWithInstance("iofs", source, d.schema.dir, d)
	if err != nil {
		return err
	}
	return m.Up()
}

func (*driver) Open(string) (database.Driver, error) { return nil, errors.ErrUnsupported }
func (*driver) Drop() error                          { return errors.ErrUnsupported }
func (*driver) Close() error                         { return nil }
func (*driver) Lock() error                          { return nil }
func (*driver) Unlock() error                        { return nil }

func (d *driver) Run(migration io.Reader) error {
	_, err := io.Copy(&d.script, migration)
	return err
}

func (d *driver) SetVersion(version int, _ bool) error {
	_, err := fmt.Fprintf(&d.script, "\nDELETE FROM %[1]s; INSERT INTO %[1]s VALUES (%[2]d);\n", d.schema.versionTable, version)
	return err
}

func (d *driver) Version() (version int, dirty bool, err error) {
	if version, err = d.schema.version(d.conn); version == 0 {
		version = database.NilVersion
	}
	return version, false, err
}
