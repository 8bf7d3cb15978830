package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

const (
	fewRows = 1000
	// Of every hundred rows, the first three are these. The rest are free, and take the work.
	scheduledRow, failedRow, heldRow, firstFreeRow = 0, 1, 2, 3
)

func rowName(i int) string { return fmt.Sprintf("job-%08d", i) }

func rows(flags *flag.FlagSet) func(*rig) {
	race := declareRace(flags, 5*time.Second)
	thousands := countFlag(flags, "thousands", 1000, "rows of the large table, in thousands")
	samples := countFlag(flags, "samples", 30, "requests for each page")

	return func(r *rig) {
		if *race.clients > len(freeRows(fewRows, 1)) {
			fail("-clients is more than the small table has free rows")
		}
		manyRows := *thousands * fewRows
		small, large := seed(r, fewRows), seed(r, manyRows)
		cycles := func(name string, s server, free []int) *contender {
			return &contender{name: name, server: s.process, clients: *race.clients, step: func(client int) int {
				own := share(free, client, *race.clients)
				return s.cycle(rowName(own[rand.IntN(len(own))]))
			}}
		}
		base := cycles(fmt.Sprintf("%d rows", fewRows), small, freeRows(fewRows, 1))
		narrow := cycles(fmt.Sprintf("%d rows, work on %d", manyRows, fewRows), large, freeRows(fewRows, *thousands))
		wide := cycles(fmt.Sprintf("%d rows, work on all", manyRows), large, freeRows(manyRows, 1))
		const title = "acquire + release"
		race.run(r, title, []*contender{base, narrow, wide})
		printRatios([]ratio{{title, narrow, base}, {title, wide, base}})

		middle := rowName(manyRows / 2)
		timesTable(fmt.Sprintf("Pages, with %d rows", manyRows))
		for _, path := range []string{
			"/leases", "/leases?after=" + middle, "/leases?prefix=" + middle[:len(middle)-3], "/leases?state=held",
			"/leases?state=revoked", // matches nothing, so it looks at the most rows
			"/metrics", "/ui",
		} {
			times := make([]time.Duration, *samples)
			for i := range times {
				began := time.Now()
				fetch(large.url+path, nil, http.StatusOK)
				times[i] = time.Since(began)
			}
			timesRow("`"+path+"`", times, 99, 50*time.Millisecond)
		}
	}
}

// freeRows returns the free ones of n rows, taken a hundred at a time from every stride hundreds.
func freeRows(n, stride int) (free []int) {
	for i := range n {
		if i%100 >= firstFreeRow {
			free = append(free, i/100*100*stride+i%100)
		}
	}
	return free
}

// seed has a server make a hundred leases, copies them and their history in SQL
// until there are n, and returns a new server on the result.
func seed(r *rig, n int) server {
	db := r.database()
	maker := r.serve(r.binary(), db)
	for i := range 100 {
		switch name := rowName(i); i {
		case scheduledRow:
			maker.release(name, proof{Secret: maker.acquire(name, acquireRequest{Holder: holder, Schedule: "@daily"}).Secret})
		case failedRow:
			maker.release(name, proof{Secret: maker.acquire(name, acquireRequest{Holder: holder}).Secret, ExitCode: 1})
		case heldRow:
			maker.holdAll([]string{name})
		default:
			maker.cycle(name)
		}
	}
	maker.stop()

	log.Printf("seeding %d rows", n)
	for _, relation := range []string{"leasesvc.leases", "leasesvc.history"} {
		columns := query[string](db, `SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
			WHERE attrelid = '`+relation+`'::regclass AND attnum > 0 AND NOT attisdropped AND attname <> 'name'`)
		// Several statements, since testdb limits the time of each call.
		const hundredsAtOnce = 1000
		for from := 1; from < n/100; from += hundredsAtOnce {
			testdb.Exec(asTest{}, db, fmt.Sprintf(`INSERT INTO %[1]s (name, %[2]s)
				SELECT 'job-' || to_char(hundred, 'FM000000') || right(name, 2), %[2]s
				FROM %[1]s, generate_series(%[3]d, %[4]d) hundred WHERE name < '%[5]s' ORDER BY 1`,
				relation, columns, from, min(from+hundredsAtOnce, n/100)-1, rowName(100)))
		}
		testdb.Exec(asTest{}, db, "VACUUM ANALYZE "+relation)
	}
	testdb.Exec(asTest{}, r.cluster.AdminURL(), "CHECKPOINT")
	if got := query[int](db, "SELECT count(*) FROM leasesvc.leases"); got != n {
		fail("seeded %d rows, not %d", got, n)
	}
	return r.serve(r.binary(), db)
}
