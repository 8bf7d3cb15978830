package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/leasesvc/leasesvc/internal/values"
)

// parseLimitedTime is for limits, where zero would be taken for having none.
var parseLimitedTime = values.DurationIn(time.Millisecond, values.MaxDuration, "above 0")

// parsedFlag defines a flag that is read as the HTTP API reads its fields. Its
// default is the value already in *into.
func parsedFlag[T comparable](cmd *cobra.Command, into *T, parse func(string) (T, error), name, usage string) {
	cmd.Flags().Var(parsed[T]{into, parse}, name, usage)
}

func durationFlag(cmd *cobra.Command, into *time.Duration, name, usage string) {
	parsedFlag(cmd, into, values.Duration, name, usage)
}

// numberFlag defines a decimal flag; pflag's own would read 010 as eight.
func numberFlag[N int | int64](cmd *cobra.Command, into *N, name, usage string) {
	parsedFlag(cmd, into, values.IntegerIn[N](-1e9, 1e9), name, usage)
}

// replacementFlag defines a flag for text that replaces what is stored. *into
// stays nil unless it is given, since an empty text clears.
func replacementFlag(cmd *cobra.Command, into **string, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		*into = &text
		return nil
	})
}

type parsed[T comparable] struct {
	into  *T
	parse func(string) (T, error)
}

func (p parsed[T]) Set(text string) error {
	value, err := p.parse(text)
	if err == nil {
		*p.into = value
	}
	return err
}

func (p parsed[T]) String() string {
	if *p.into == *new(T) {
		return "0" // help leaves out a default that reads so
	}
	return fmt.Sprint(*p.into)
}

func (p parsed[T]) Type() string {
	return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%T", *p.into), "time."), "64"))
}

// refuseBlankFlags keeps an unset shell variable from turning into a default.
func refuseBlankFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		mayBeBlank := slices.Contains([]string{"value", "note", "prefix", "checkpoint", "result"}, flag.Name)
		if !mayBeBlank && strings.TrimSpace(flag.Value.String()) == "" {
			err = usageError(fmt.Errorf("--%s is empty", flag.Name))
		}
	})
	return err
}
