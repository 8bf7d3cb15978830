package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// nameHint ends the refusal of an unknown name. It is empty if no name is near.
func (c *call) nameHint(ctx context.Context) string {
	names := c.namesAround(ctx, c.name)
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, c.name+"/") }) {
		return "; did you mean --prefix " + c.name + "/?"
	}
	// A job is often asked for without its group.
	if i := slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, "/"+c.name) }); i >= 0 {
		return "; did you mean " + names[i] + "?"
	}
	return didYouMean(c.name, names)
}

// prefixHint is nameHint for a prefix.
func (c *call) prefixHint(ctx context.Context, prefix string) string {
	var prefixes []string
	for _, name := range c.namesAround(ctx, prefix) {
		for i := range len(name) {
			if name[i] == '/' || i == len(name)-1 {
				prefixes = append(prefixes, name[:i+1])
			}
		}
	}
	slices.Sort(prefixes)
	return didYouMean(strings.TrimSuffix(prefix, "*"), slices.Compact(prefixes))
}

// namesAround reads at most three pages, each for a shorter start of the text, since the typo may be anywhere.
func (c *call) namesAround(ctx context.Context, typed string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	group := typed[:strings.LastIndex(strings.TrimSuffix(typed, "/"), "/")+1]
	for _, prefix := range slices.Compact([]string{group, string([]rune(typed)[:1]), ""}) {
		page, _ := c.client.List(ctx, leasesvc.ListOptions{Prefix: prefix, Limit: 1000}) // a hint is no place for an error
		for _, lease := range page.Leases {
			names = append(names, lease.Name)
		}
	}
	return names
}

// didYouMean borrows cobra's search for a mistyped command, which takes a longer name or one within a few edits.
func didYouMean(typed string, candidates []string) string {
	// A command's name ends at its first space, and no lease's holds a NUL.
	hide, restore := strings.NewReplacer(" ", "\x00"), strings.NewReplacer("\x00", " ")
	var index cobra.Command
	for _, candidate := range candidates {
		index.AddCommand(&cobra.Command{Use: hide.Replace(candidate), Run: func(*cobra.Command, []string) {}})
	}
	for edits := range min(3, 1+len(typed)/2) {
		index.SuggestionsMinimumDistance = edits
		if near := index.SuggestionsFor(hide.Replace(typed)); len(near) > 0 {
			return "; did you mean " + restore.Replace(near[0]) + "?"
		}
	}
	return ""
}
