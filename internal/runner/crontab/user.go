package crontab

import (
	"os/exec"
	"os/user"
	"regexp"
	"slices"
	"strings"
)

// These lists count even where the file is checked on a host that lacks their users or programs.
var (
	usualUsers = strings.Fields(`root www-data nobody daemon apache ubuntu ec2-user postgres`)
	// likelyUsers could be somebody's script too.
	likelyUsers = strings.Fields(`admin app appuser centos debian deploy deployer forge jenkins pi vagrant web webapp www`)
	// usualPrograms often stand before a path or another command.
	usualPrograms = regexp.MustCompile(`^(python|php|ruby|perl|node|lua|pypy)[\d.]*$|^(` +
		`bash|sh|zsh|deno|bun|java|dotnet|Rscript|pwsh|tsx|npm|npx|yarn|bundle|poetry|uv|docker|curl|wget|rsync|sqlite3|` +
		`logrotate|run-parts|run-one|cronic|mail|declare|eval|time)$`)
	// commandStart is a word that begins a command more often than it is a first argument.
	commandStart = regexp.MustCompile(`^(\.?/|~/|\$HOME/|[({]|[A-Z_]+=|(cd|test|\[|\.|source|command|if)$)`)
)

// A wordUse says what this host knows a word as. It may be both, or neither.
type wordUse struct{ user, program bool }

func (p *parser) useOf(word string) wordUse {
	use, known := p.words[word]
	if !known && userName.MatchString(word) {
		_, noUser := user.Lookup(word)
		_, noProgram := exec.LookPath(word)
		use.user = noUser == nil || slices.Contains(usualUsers, word)
		use.program = noProgram == nil || isUsualProgram(word)
		p.words[word] = use
	}
	return use
}

func isUsualProgram(word string) bool {
	_, isLauncher := launchers[word]
	return isLauncher || slices.Contains(preparations, word) || usualPrograms.MatchString(word)
}

// warnOfUserColumn finds a user column that --system does not announce. It is
// only a guess, since the hosts that run the file may have other users and programs.
func (p *parser) warnOfUserColumn(first, rest string) {
	second, _ := cutWord(rest)
	if second == "" || !userName.MatchString(first) {
		return
	}
	switch use := p.useOf(first); {
	case slices.Contains(usualUsers, first), use.user && (!use.program || second == "cd" || strings.Contains(second, "bin/")):
		p.warn("the command begins with %s, which looks like a user; if the file has a user column, give --system", first)
	case use.program || second[0] == '-' || strings.Contains(first, "."):
	case slices.Contains(likelyUsers, first), commandStart.MatchString(second), isUsualProgram(second):
		p.warn("the command begins with %s, which is no program on this host; if it is a user, give --system", first)
	}
}

func (p *parser) warnOfMissingUserColumn(name string) {
	if use := p.useOf(name); use.program && !use.user {
		p.warn("the user is %s, which looks like a command; if the file has no user column, leave out --system", name)
	}
}
