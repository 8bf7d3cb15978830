package recipes

import (
	"context"
	"database/sql"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/fence"
)

// The bodies of these functions are the page's Go examples.

func limit(ctx context.Context, client *leasesvc.Client, callPartner func(context.Context) error) error {
	options := leasesvc.Options{Slots: 5, Wait: leasesvc.Forever}
	return client.Do(ctx, "partner", options, func(ctx context.Context, _ *leasesvc.Term) error {
		return callPartner(ctx)
	})
}

func readOrWrite(ctx context.Context, client *leasesvc.Client, writes bool, useCatalog func(context.Context, *leasesvc.Term) error) error {
	options := leasesvc.Options{Wait: leasesvc.Forever}
	if !writes {
		options.Slots = 256
	}
	return client.Do(ctx, "catalog", options, useCatalog)
}

func spread(ctx context.Context, client *leasesvc.Client, consume func(ctx context.Context, shard int, cursor string) (string, error)) error {
	return client.Share(ctx, "orders", 32, leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) error {
		cursor := term.Checkpoint() // empty the first time
		for ctx.Err() == nil {
			next, err := consume(ctx, term.Slot(), cursor)
			if err != nil {
				return err
			}
			if err := term.Save(ctx, next); err != nil {
				return err
			}
			cursor = next
		}
		return nil
	})
}

func deliver(ctx context.Context, client *leasesvc.Client, id string, handle func(context.Context, string) (string, error)) (string, error) {
	options := leasesvc.Options{Retain: 72 * time.Hour, Wait: time.Minute}
	return leasesvc.Once(ctx, client, "event", id, options, func(ctx context.Context, _ *leasesvc.Term) (string, error) {
		return handle(ctx, id)
	})
}

func order(ctx context.Context, client *leasesvc.Client, db *sql.DB, id string) (int64, error) {
	return leasesvc.Once(ctx, client, "order", id, leasesvc.Options{}, func(ctx context.Context, term *leasesvc.Term) (int64, error) {
		return fence.Finish(ctx, db, term, nil, func(tx *sql.Tx) (number int64, err error) {
			err = tx.QueryRowContext(ctx, "INSERT INTO orders (event) VALUES ($1) RETURNING number", id).Scan(&number)
			return number, err
		})
	})
}

func transfer(ctx context.Context, client *leasesvc.Client, from, to string, move func(context.Context) error) error {
	options := leasesvc.Options{Wait: leasesvc.Forever}
	return client.Do(ctx, "account/"+min(from, to), options, func(ctx context.Context, _ *leasesvc.Term) error {
		return client.Do(ctx, "account/"+max(from, to), options, func(ctx context.Context, _ *leasesvc.Term) error {
			return move(ctx) // ctx ends if either lease is lost
		})
	})
}

func schedule(ctx context.Context, client *leasesvc.Client, report func(context.Context, time.Time) error) error {
	options := leasesvc.Options{Schedule: "*/5 * * * *", Attempts: 2}
	return client.Every(ctx, "report", options, func(ctx context.Context, term *leasesvc.Term) error {
		return report(ctx, term.Tick())
	})
}
