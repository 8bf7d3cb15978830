package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/leasesvc/leasesvc/internal/runner/job"
)

// Exit codes follow sysexits.h, timeout(1) and the shell.
const (
	exitFailure     = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitHeld        = 75
	exitLost        = job.ExitLost
	exitRefused     = 77
)

// An exitError chooses the exit code. With no err, nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return "exit code " + strconv.Itoa(e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// usageError marks err as the caller's mistake, which exits 64.
func usageError(err error) error { return &exitError{exitUsage, err} }

// noArgs does not quote the argument, which is often a URL with its password.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, and got an argument", cmd.Name())
	}
	return nil
}

// execute runs the command line, reports any error and returns the exit code.
func execute(root *cobra.Command) int {
	started := false
	root.InitDefaultCompletionCmd()
	prepare(root, &started)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	message, code := printable(err.Error()), exitFailure
	if exit, ok := errors.AsType[*exitError](err); ok {
		if exit.err == nil {
			return exit.code
		}
		code = exit.code
	} else if !started { // cobra refused the command line
		code = exitUsage
		message = fmt.Sprintf("%s (see '%s --help')", printable(strings.Join(strings.Fields(err.Error()), " ")), cmd.CommandPath())
	}
	fmt.Fprintln(root.ErrOrStderr(), "leasesvc:", message)
	return code
}

// prepare makes every command read its environment and note that it started.
func prepare(cmd *cobra.Command, started *bool) {
	if cmd.HasParent() && !cmd.Runnable() {
		// Left alone, cobra answers a mistyped subcommand with help and exit code 0.
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			if err := applyEnv(cmd); err != nil {
				return err
			}
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		prepare(sub, started)
	}
}

// printable spells out what a terminal would obey or hide, and keeps text on one line.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
