package witness

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	marker        = "be-a-witness"
	optionsFormat = "%d,%d,%t,%d"
	lineFormat    = "%s %d %d %d\n"
	interval      = 5 * time.Millisecond
	// lifetime ends a witness whose test died without cleaning up.
	lifetime = 10 * time.Minute
)

func init() {
	if len(os.Args) == 5 && os.Args[1] == marker {
		code, err := testify(os.Args[2], os.Args[3], os.Args[4])
		if err != nil {
			fmt.Fprintln(os.Stderr, "witness:", err)
			code = 2
		}
		syscall.Exit(code) // os.Exit(0) lingers for a second under the race detector
	}
}

func testify(path, id, options string) (exitCode int, err error) {
	var o Options
	if _, err := fmt.Sscanf(options, optionsFormat, &o.For, &o.ExitCode, &o.Stubborn, &o.Linger); err != nil {
		return 0, err
	}
	var epoch int64
	if _, err := fmt.Sscan(os.Getenv("LEASE_EPOCH"), &epoch); err != nil {
		return 0, fmt.Errorf("LEASE_EPOCH: %w", err)
	}
	signals := make(chan os.Signal, 1)
	if o.Stubborn || o.Linger > 0 {
		signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	}
	for end := time.After(cmp.Or(o.For, lifetime)); ; {
		if err := appendLine(path, fmt.Sprintf(lineFormat, id, epoch, os.Getpid(), time.Now().UnixNano())); err != nil {
			return 0, err
		}
		select {
		case <-end:
			return o.ExitCode, nil
		case <-signals:
			if !o.Stubborn {
				end = time.After(o.Linger)
			}
		case <-time.After(interval):
		}
	}
}

// appendLine opens the log afresh, so that its removal ends the witness.
func appendLine(path, line string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(line)
	return err
}
