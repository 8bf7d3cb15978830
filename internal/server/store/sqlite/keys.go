package sqlite

import (
	"context"
	"database/sql"
	"strings"

	"github.com/leasesvc/leasesvc/internal/server/keys"
)

// Keys implements keys.Store.
func (s *Store) Keys(ctx context.Context) (all []keys.Key, err error) {
	err = transact(ctx, s.reader, func(t *tx) {
		t.query(func(rows *sql.Rows) error {
			var k keys.Key
			var hash sql.RawBytes
			var prefixes string
			err := rows.Scan(&hash, &k.Name, &k.Role, &prefixes, instant{&k.CreatedAt}, instant{&k.RevokedAt})
			copy(k.Hash[:], hash)
			k.Prefixes = strings.Split(prefixes, "\n")
			all = append(all, k)
			return err
		}, "SELECT hash, name, role, prefixes, created_at, revoked_at FROM keys ORDER BY created_at, rowid")
	})
	return all, err
}

// AddKey implements keys.Store.
func (s *Store) AddKey(ctx context.Context, k keys.Key) (added bool, err error) {
	err = transact(ctx, s.writer, func(t *tx) {
		added = t.exec("INSERT INTO keys (hash, name, role, prefixes, created_at, revoked_at) VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING",
			k.Hash[:], k.Name, string(k.Role), strings.Join(k.Prefixes, "\n"), t.now)
	})
	return added, err
}

// RevokeKey implements keys.Store.
func (s *Store) RevokeKey(ctx context.Context, name string) (revoked bool, err error) {
	err = transact(ctx, s.writer, func(t *tx) {
		revoked = t.exec("UPDATE keys SET revoked_at = ? WHERE name = ? AND revoked_at = 0", t.now, name)
	})
	return revoked, err
}
