package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

const (
	bareTable = `CREATE TABLE bare (name text PRIMARY KEY, epoch bigint NOT NULL DEFAULT 0, written_at timestamptz) WITH (fillfactor = 70);
		INSERT INTO bare SELECT work || '-' || n FROM unnest('{cycle,renew,lone}'::text[]) work, generate_series(0, $clients) n`
	bareUpdate = "UPDATE bare SET epoch = epoch + 1, written_at = now() WHERE name = $1"
)

// serveBare is the limit for any service that commits each request: one prepared UPDATE, on the same Postgres.
func serveBare(flags *flag.FlagSet) func(*rig) {
	addr := flags.String("listen", "127.0.0.1:0", "where to listen")
	database := flags.String("database", "", "a Postgres URL")
	return func(*rig) {
		pool, err := pgxpool.New(context.Background(), *database)
		must(err)
		http.HandleFunc("POST /leases/{name}/{action}", func(w http.ResponseWriter, r *http.Request) {
			if tag, err := pool.Exec(context.Background(), bareUpdate, r.PathValue("name")); err != nil || tag.RowsAffected() != 1 {
				http.Error(w, fmt.Sprint(tag, err), http.StatusInternalServerError)
				return
			}
			_, _ = io.WriteString(w, "{}")
		})
		must(http.ListenAndServe(*addr, nil))
	}
}

func startBare(r *rig, clients int) server {
	addr, database := freeAddr(), r.database()
	testdb.Exec(asTest{}, database, strings.Replace(bareTable, "$clients", strconv.Itoa(clients), 1))
	s := server{r.startSelf("serve-bare", "-listen", addr, "-database", database+"&pool_max_conns=24"), "http://" + addr}
	awaitListener(addr)
	return s
}
