package postgres

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/leasesvc/leasesvc/internal/server/keys"
)

// Keys implements keys.Store.
func (s *Store) Keys(ctx context.Context) ([]keys.Key, error) {
	return selectAll(ctx, s, func(row pgx.CollectableRow) (k keys.Key, err error) {
		var hash []byte
		var prefixes string
		err = row.Scan(&hash, &k.Name, &k.Role, &prefixes, &k.CreatedAt, orZero(&k.RevokedAt))
		copy(k.Hash[:], hash)
		k.Prefixes = strings.Split(prefixes, "\n")
		return k, err
	}, "SELECT hash, name, role, prefixes, created_at, revoked_at FROM leasesvc.keys ORDER BY created_at")
}

// AddKey implements keys.Store.
func (s *Store) AddKey(ctx context.Context, k keys.Key) (bool, error) {
	return s.change(ctx, "INSERT INTO leasesvc.keys (hash, name, role, prefixes, created_at) VALUES ($1, $2, $3, $4, leasesvc.clock()) ON CONFLICT DO NOTHING",
		k.Hash[:], k.Name, k.Role, strings.Join(k.Prefixes, "\n"))
}

// RevokeKey implements keys.Store.
func (s *Store) RevokeKey(ctx context.Context, name string) (bool, error) {
	return s.change(ctx, "UPDATE leasesvc.keys SET revoked_at = leasesvc.clock() WHERE revoked_at IS NULL AND name = $1", name)
}
