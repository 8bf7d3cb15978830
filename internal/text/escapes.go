package text

import "regexp"

// Escapes matches each of a terminal's escape sequences, whole or cut short, and the shifts that tput sgr0 may add.
var Escapes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]?|[\]P^_X][^\a\x1b\n]*\a?|[ -/]*[0-~]?)|[\x0e\x0f]`)
