package crontab

import "strings"

// cutInput splits a command as written at its first bare %, which stays with the input.
func cutInput(written string) (command, input string) {
	for i := 0; i < len(written); i++ {
		switch written[i] {
		case '\\':
			i++
		case '%':
			return written[:i], written[i:]
		}
	}
	return written, ""
}

// Debian's cron halves a doubled backslash in the command, but not in the input.
var (
	unescapeCommand = strings.NewReplacer(`\\`, `\`, `\%`, `%`)
	escapeCommand   = strings.NewReplacer(`\`, `\\`, `%`, `\%`)
	inputLines      = strings.NewReplacer(`\\`, `\\`, `\%`, `%`, `%`, "\n")
)

// unescapeInput turns what follows a command into whole lines.
func unescapeInput(written string) string {
	input := inputLines.Replace(strings.TrimPrefix(written, "%"))
	if input != "" && !strings.HasSuffix(input, "\n") {
		input += "\n"
	}
	return input
}
