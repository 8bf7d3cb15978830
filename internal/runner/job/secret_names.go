package job

import (
	"slices"
	"strings"
)

var (
	// secretWords mark a name in which they stand as a word.
	secretWords = strings.Fields("KEY KEYS PWD PW CREDS SECRETS WEBHOOK")
	// secretEndings also mark it at the end of a longer word, as in PGPASSWORD.
	secretEndings = strings.Fields("PASS PASSWORD PASSWD PASSPHRASE SECRET TOKEN CREDENTIAL CREDENTIALS APIKEY ACCESSKEY SECRETKEY PRIVATEKEY AUTHKEY")
	// otherWords only happen to end so.
	otherWords = strings.Fields("BYPASS COMPASS")
	// aboutASecret are last words that make a name tell of a secret, and not hold it.
	aboutASecret = strings.Fields("FILE PATH DIR SOCK NAME USER USERNAME HOST TYPE TTL LENGTH")
	// openKeys come before a KEY that is no secret.
	openKeys = strings.Fields("PUBLIC PRIMARY FOREIGN SORT PARTITION CACHE")
	// everydayNames are the working directory, and words that any log may have.
	everydayNames = strings.Fields("PWD key keys pass Key Keys Pass")
)

// namesASecret judges the name of a variable, a flag or a field.
func namesASecret(name string) bool {
	// The cron daemon hands `run` a crontab's variables under this prefix.
	name = strings.TrimLeft(strings.TrimPrefix(name, "LEASESVC_CRONTAB_"), "-")
	if slices.Contains(everydayNames, name) {
		return false
	}
	var marked bool
	var last string
	for word := range strings.FieldsFuncSeq(strings.ToUpper(name), func(r rune) bool { return r < 'A' || r > 'Z' }) {
		marked = marked || slices.Contains(secretWords, word) && !slices.Contains(openKeys, last) ||
			!slices.Contains(otherWords, word) && slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(word, ending) })
		last = word
	}
	return marked && !slices.Contains(aboutASecret, last)
}

// isPlain is true of a value that may well be in the output for other reasons,
// such as "true" or "postgres". Masking it would garble that, and give it away.
func isPlain(value string) bool {
	return len(value) < 6 || len(value) <= 8 && strings.Trim(value, "abcdefghijklmnopqrstuvwxyz") == ""
}
