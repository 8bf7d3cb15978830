package postgres

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
)

// records is an argument that Postgres reads as JSON, with a field for each column.
func records[T any](list []T) any {
	if len(list) == 0 {
		return nil
	}
	text, err := json.Marshal(list)
	if err != nil {
		panic(err) // all of these types can be encoded
	}
	return string(text)
}

// interval is a duration within records. It has no days, whose length depends on the time zone.
type interval time.Duration

func (i interval) MarshalText() ([]byte, error) {
	// Before version 15, Postgres takes no field above 2^31, which rules out microseconds.
	return fmt.Appendf(nil, "%.6f s", time.Duration(i).Seconds()), nil
}

// orZero scans NULL as the zero time.
func orZero(t *time.Time) *zeronull.Timestamptz { return (*zeronull.Timestamptz)(t) }

// scanInto takes a statement's only row.
func scanInto(targets ...any) func(pgx.Row) error {
	return func(row pgx.Row) error { return row.Scan(targets...) }
}

// collectInto replaces a list with a statement's rows.
func collectInto[T any](list *[]T, scan pgx.RowToFunc[T]) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*list, err = pgx.CollectRows(rows, scan)
		return err
	}
}

// noteChange takes whether a statement affected any row.
func noteChange(changed *bool) func(pgconn.CommandTag) error {
	return func(tag pgconn.CommandTag) error {
		*changed = tag.RowsAffected() > 0
		return nil
	}
}
