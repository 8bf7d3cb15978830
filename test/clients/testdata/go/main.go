// The actor for the Go SDK. See ../../doc.go.
package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/fence"
)

var order struct {
	URLs                                             []string
	KeyFile, RetryFor, Call, Name, Witness, Database string
	Check                                            bool
	Observers                                        int
	Options                                          struct {
		leasesvc.Options
		TTL, Wait string
	}
}

var (
	client   *leasesvc.Client
	commands = make(chan string)
	errOwn   = errors.New("the work's own error")
)

func duration(text string) time.Duration {
	d, _ := time.ParseDuration(text)
	return d
}

func work(ctx context.Context, term *leasesvc.Term) error {
	value, err := steps(ctx, term)
	if text, _ := value.(string); text != "" {
		term.SetResult(leasesvc.Result{Checkpoint: &text})
	}
	return err
}

func steps(ctx context.Context, term *leasesvc.Term) (any, error) {
	slot := "-"
	if term.Slot() >= 0 {
		slot = strconv.Itoa(term.Slot())
	}
	log, err := os.OpenFile(order.Witness, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	fmt.Println("started", term.Epoch(), slot, cmp.Or(term.Checkpoint(), "-"))
	for deaf := false; ; {
		now := time.Now() // before the check, so that a freeze between the two is no overlap
		if !deaf && (ctx.Err() != nil || order.Check && term.Err() != nil) {
			return nil, context.Cause(ctx)
		}
		if !deaf {
			fmt.Fprintln(log, order.Options.Holder, term.Epoch(), os.Getpid(), now.UnixNano())
		}
		var command string
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case command = <-commands:
		}
		verb, text, _ := strings.Cut(command, " ")
		switch verb {
		case "return":
			return text, nil
		case "fail":
			return nil, errOwn
		case "respond":
			status, _ := strconv.Atoi(text)
			return &http.Response{StatusCode: status}, nil
		case "unstorable":
			return make(chan int), nil
		case "nest":
			err := client.Do(ctx, text, leasesvc.Options{Once: true}, work)
			return nil, fmt.Errorf("%w: %w", errOwn, err)
		case "save":
			err = term.Save(ctx, text)
		case "publish":
			err = term.Publish(ctx, text)
		case "block":
			time.Sleep(duration(text + "s"))
		case "deafen":
			deaf, ctx = true, context.WithoutCancel(ctx)
		case "transaction", "open":
			err = fence.Tx(ctx, database(), term.Lease().Name, term.Epoch(), nil, func(tx *sql.Tx) error {
				err := insert(tx, term, text)
				if verb == "open" {
					fmt.Println(verb)
					<-commands
					verb = "committed"
				}
				return err
			})
		case "finish":
			var value any = text
			if text == "503" {
				value = struct{ StatusCode int }{503}
			}
			value, err = fence.Finish(ctx, database(), term, nil, func(tx *sql.Tx) (any, error) { return value, insert(tx, term, text) })
			verb += fmt.Sprint(" ", value)
		}
		if err != nil {
			return nil, err
		}
		fmt.Println(verb)
	}
}

var database = sync.OnceValue(func() *sql.DB {
	db, _ := sql.Open("pgx", order.Database) // a bad URL fails at the first statement
	return db
})

func insert(tx *sql.Tx, term *leasesvc.Term, text string) error {
	_, err := tx.Exec("INSERT INTO effects VALUES ($1, $2)", term.Lease().Name, text)
	return err
}

func deliver(ctx context.Context, options leasesvc.Options, id, point string) (string, error) {
	dieIf := func(here string) {
		if point == here {
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
	}
	return leasesvc.Once(ctx, client, order.Name, id, options, func(ctx context.Context, term *leasesvc.Term) (string, error) {
		defer dieIf("committed")
		return fence.Finish(ctx, database(), term, nil, func(tx *sql.Tx) (string, error) {
			defer dieIf("inside")
			text := rand.Text()
			return text, insert(tx, term, text)
		})
	})
}

// An ending is an outcome that is no error.
type ending string

func (e ending) Error() string { return string(e) }

func call(ctx context.Context) error {
	config := leasesvc.Config{URLs: order.URLs, RetryFor: duration(order.RetryFor)}
	if order.KeyFile != "" {
		config.APIKeyFunc = func() (string, error) {
			key, err := os.ReadFile(order.KeyFile)
			return string(key), err
		}
	}
	var err error
	if client, err = leasesvc.New(config); err != nil {
		return err
	}
	for range order.Observers {
		go func() {
			for range client.Observe(ctx, order.Name) {
				continue
			}
		}()
	}
	options := order.Options.Options
	options.TTL, options.Wait = duration(order.Options.TTL), duration(order.Options.Wait)
	switch order.Call {
	case "campaign":
		return client.Campaign(ctx, order.Name, options, work)
	case "every":
		return client.Every(ctx, order.Name, options, work)
	case "share":
		return client.Share(ctx, order.Name, options.Slots, options, func(ctx context.Context, _ *leasesvc.Term) error {
			<-ctx.Done()
			return nil
		})
	case "once":
		i := strings.LastIndexByte(order.Name, '/')
		value, err := leasesvc.Once(ctx, client, order.Name[:i], order.Name[i+1:], options, steps)
		if response, is := value.(*http.Response); is && err == nil {
			return ending(fmt.Sprint("status ", response.StatusCode))
		} else if err != nil && strings.Contains(err.Error(), "chan int") {
			return ending("unstorable")
		}
		return cmp.Or[error](err, ending(fmt.Sprint("value ", value)))
	case "deliver":
		for line := range commands {
			id, point, _ := strings.Cut(line, " ")
			value, err := deliver(ctx, options, id, point)
			fmt.Println(outcome(cmp.Or[error](err, ending("value "+value))))
		}
		return nil
	case "observe":
		for lease, err := range client.Observe(ctx, order.Name) {
			if err == nil {
				fmt.Println("observed", lease.State, lease.Epoch, cmp.Or(lease.Value, "-"))
			}
		}
		return ctx.Err()
	}
	return client.Do(ctx, order.Name, options, work)
}

func outcome(err error) string {
	problem, _ := errors.AsType[*leasesvc.Error](err)
	switch {
	case errors.Is(err, leasesvc.ErrDone):
		return strings.TrimSpace("done " + problem.Checkpoint)
	case problem != nil && (problem.Code == "conflict" || problem.Code == "invalid"):
		return problem.Code
	case err != nil && strings.Contains(err.Error(), "rolled back"):
		return "failed"
	}
	words := strings.Fields("ok failed cancelled held tick_taken lost unavailable unreleased")
	for i, target := range []error{
		nil, errOwn, context.Canceled, leasesvc.ErrHeld, leasesvc.ErrTickTaken, leasesvc.ErrLost,
		leasesvc.ErrUnavailable, leasesvc.ErrUnreleased,
	} {
		if errors.Is(err, target) {
			return words[i]
		}
	}
	return err.Error()
}

func main() {
	if err := json.Unmarshal([]byte(os.Args[1]), &order); err != nil {
		panic(err)
	}
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			commands <- lines.Text()
		}
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	fmt.Println("ready")
	fmt.Println("ended", outcome(call(ctx)))
}
