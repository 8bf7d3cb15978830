package sqlite

import (
	"context"
	"database/sql"

	"github.com/leasesvc/leasesvc/lease"
)

// SaveOutput implements lease.Store.
func (s *Store) SaveOutput(ctx context.Context, name string, o lease.Output, spared int64) error {
	return transact(ctx, s.writer, func(t *tx) {
		t.exec("REPLACE INTO outputs (name, epoch, truncated, output) VALUES (?, ?, ?, ?)", name, o.Epoch, o.Truncated, o.Text)
		t.exec(`DELETE FROM outputs WHERE name = ?1 AND epoch <> ?2
			AND epoch <= (SELECT epoch FROM outputs WHERE name = ?1 ORDER BY epoch DESC LIMIT 1 OFFSET ?3)`, name, spared, lease.OutputsKept)
	})
}

// OutputEpochs implements lease.Store.
func (s *Store) OutputEpochs(ctx context.Context, name string) (epochs []int64, err error) {
	err = transact(ctx, s.reader, func(t *tx) {
		t.query(func(rows *sql.Rows) error {
			epochs = append(epochs, 0)
			return rows.Scan(&epochs[len(epochs)-1])
		}, "SELECT epoch FROM outputs WHERE name = ? ORDER BY epoch DESC", name)
	})
	return epochs, err
}

// Output implements lease.Store.
func (s *Store) Output(ctx context.Context, name string, epoch int64) (o lease.Output, err error) {
	err = transact(ctx, s.reader, func(t *tx) {
		t.query(func(rows *sql.Rows) error { return rows.Scan(&o.Epoch, &o.Truncated, &o.Text) },
			"SELECT epoch, truncated, output FROM outputs WHERE name = ? AND ? IN (0, epoch) ORDER BY epoch DESC LIMIT 1", name, epoch)
	})
	return o, err
}
