// The actor for the Go SDK. See ../../doc.go.
package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

var order struct {
	URLs                                   []string
	KeyFile, RetryFor, Call, Name, Witness string
	Check                                  bool
	Observers                              int
	Options                                struct {
		leasesvc.Options
		TTL, Wait string
	}
}

var (
	commands = make(chan string)
	errOwn   = errors.New("the work's own error")
)

func duration(text string) time.Duration {
	d, _ := time.ParseDuration(text)
	return d
}

func work(ctx context.Context, term *leasesvc.Term) error {
	slot := "-"
	if term.Slot() >= 0 {
		slot = strconv.Itoa(term.Slot())
	}
	log, err := os.OpenFile(order.Witness, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	fmt.Println("started", term.Epoch(), slot, cmp.Or(term.Checkpoint(), "-"))
	for {
		now := time.Now() // before the check, so that a freeze between the two is no overlap
		if ctx.Err() != nil || order.Check && term.Err() != nil {
			return context.Cause(ctx)
		}
		fmt.Fprintln(log, order.Options.Holder, term.Epoch(), os.Getpid(), now.UnixNano())
		var command string
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case command = <-commands:
		}
		verb, text, _ := strings.Cut(command, " ")
		switch verb {
		case "return":
			if text != "" {
				term.SetResult(leasesvc.Result{Checkpoint: &text})
			}
			return nil
		case "fail":
			return errOwn
		case "save":
			err = term.Save(ctx, text)
		case "publish":
			err = term.Publish(ctx, text)
		case "block":
			time.Sleep(duration(text + "s"))
		}
		if err != nil {
			return err
		}
		fmt.Println(verb)
	}
}

func call(ctx context.Context) error {
	config := leasesvc.Config{URLs: order.URLs, RetryFor: duration(order.RetryFor)}
	if order.KeyFile != "" {
		config.APIKeyFunc = func() (string, error) {
			key, err := os.ReadFile(order.KeyFile)
			return string(key), err
		}
	}
	client, err := leasesvc.New(config)
	if err != nil {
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
	if problem, ok := errors.AsType[*leasesvc.Error](err); ok && errors.Is(err, leasesvc.ErrDone) {
		return "done " + problem.Checkpoint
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
