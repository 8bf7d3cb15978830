package crontab

import (
	"os/exec"
	"os/user"
	"slices"
)

// usualUsers count even where the file is checked on a host that lacks them.
var usualUsers = []string{"root", "www-data", "nobody", "daemon", "apache", "ubuntu", "ec2-user"}

// A wordUse says what the word after a schedule most likely is. It may be neither.
type wordUse struct{ user, program bool }

// guessUse finds a user column that --system does not announce, and the reverse.
func (p *parser) guessUse(word string) wordUse {
	use, known := p.words[word]
	if !known && userName.MatchString(word) {
		_, noUser := user.Lookup(word)
		_, noProgram := exec.LookPath(word)
		isProgram := noProgram == nil || slices.Contains(preparations, word)
		use.user = slices.Contains(usualUsers, word) || noUser == nil && !isProgram
		use.program = !use.user && noUser != nil && isProgram
		p.words[word] = use
	}
	return use
}
