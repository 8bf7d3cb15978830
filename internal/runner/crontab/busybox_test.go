package crontab

import (
	"fmt"
	"strings"
	"testing"
)

const busyBoxSample = `@reboot early
LEASESVC_URL=https://leases.example.com
A=old
A=it's 5%; a\\b
# lease: backup
0 3 * * * tar cf $(date '+\%F').tar .
HOME=/app
# lease: none
@hourly export B=c; tidy # each host
`

func TestWrapForBusyBoxCopiesTheVariablesIntoEachLine(t *testing.T) {
	const exports = `: crontab; export LEASESVC_URL=https://leases.example.com A='it'\''s 5'\%'; a\''\b'`
	want := strings.NewReplacer(
		`tar cf $(date '+\%F').tar .`, exports+`; /usr/bin/leasesvc run g/backup --schedule '0 3 * * *' --retry-for 5m --keep-output -c 'tar cf $(date '\''+'\%'F'\'').tar .'`,
		"export B=c", exports+" HOME=/app; cd; export B=c",
	).Replace(busyBoxSample)
	original := mustParse(t, busyBoxSample, userFile)
	for _, content := range []string{busyBoxSample, want} {
		file := mustParse(t, content, userFile)
		if got, warnings, err := file.WrapForBusyBox(program); got != want || err != nil || len(warnings)+len(file.Warnings) > 0 {
			t.Errorf("got\n%s%v, %v, %v", got, file.Warnings, warnings, err)
		}
		if file.Version() != original.Version() {
			t.Errorf("these are other jobs:\n%s", content)
		}
	}
	if again, _, err := wrap(t, want, userFile); again != want {
		t.Errorf("a plain wrap gave\n%s%v", again, err)
	}
}

func TestAnOutdatedCopyOfTheVariablesIsNoticedAndRenewed(t *testing.T) {
	wrapped, _, _ := mustParse(t, "A=old\n@daily job", userFile).WrapForBusyBox(program)
	edited := strings.Replace(wrapped, "A=old", "A=new", 1)
	wantWarning(t, edited, "copy of the variables")
	if renewed, _, err := mustParse(t, edited, userFile).WrapForBusyBox(program); renewed != strings.ReplaceAll(wrapped, "A=old", "A=new") {
		t.Errorf("got %s, %v", renewed, err)
	}
}

func TestWrapForBusyBoxRefusesWhatItCannotOrMustNotWrite(t *testing.T) {
	for content, want := range map[string]string{
		"LEASESVC_API_KEY=hunter2\n@daily job":                      "LEASESVC_API_KEY_FILE",
		"LEASESVC_URL=https://:hunter2@example.com\n@reboot job":    "LEASESVC_API_KEY_FILE",
		"AUTH=Bearer lsk_hunter2hunter2hunter2\n@daily job":         "LEASESVC_API_KEY_FILE",
		"# lease: --url https://:hunter2@example.com\n@daily job":   "LEASESVC_API_KEY_FILE",
		"A=hunter2#1\n@daily job":                                   "holds a #",
		"SHELL=/usr/bin/fish\n@reboot job":                          "Bourne",
		"A.B=hunter2\n@daily job":                                   "cannot set",
		"\n@daily job # hunter2":                                    "at any #",
		"\n@daily sendmail ops%hunter2":                             "no input",
		"\n@daily -n job":                                           "no option",
		"A=" + strings.Repeat("x", maxLineBytes-2) + "\n@daily job": "64 KiB",
	} {
		wrapped, _, err := mustParse(t, content, userFile).WrapForBusyBox(program)
		if wantFault(t, err, 2, want); wrapped != "" || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%.100q gave %q, %v", content, wrapped, err)
		}
	}
	_, _, err := wrap(t, "# lease: --url=https://:hunter2@example.com\n@daily job", userFile)
	wantFault(t, err, 2, "LEASESVC_API_KEY_FILE")
	if _, _, err := mustParse(t, "@daily root job", systemFile).WrapForBusyBox(program); err == nil {
		t.Error("a user column was accepted")
	}
}

func TestWrapForBusyBoxWarnsOfWhatMayGoWrong(t *testing.T) {
	for content, want := range map[string]string{
		"PGPASSWORD=x\n@daily a\n@daily b":          "PGPASSWORD looks like a secret",
		"DATABASE=postgres://me:x@db/app\n@daily a": "DATABASE looks like a secret",
		"LEASESVC_API_KEY_FILE=/etc/key\n@daily a":  "",
		"0 3 * * ? a":              "write *",
		`@reboot a $(date '+\%F')`: "keeps the backslash",
		`@reboot a $(date +\%F)`:   "",
		`@daily leasesvc run g/x --schedule @daily -c 'a\%'`: "keeps the backslash",
		strings.Repeat("A=b\n", 253) + "@daily a":            "",
		strings.Repeat("A=b\n", 254) + "@daily a":            "stops reading",
		"@daily a " + strings.Repeat("x", 2000):              "",
	} {
		_, warnings, err := mustParse(t, "LEASESVC_URL=https://leases.example.com\n"+content, userFile).WrapForBusyBox(program)
		if err != nil || len(warnings) != min(len(want), 1) || !strings.Contains(fmt.Sprint(warnings), want) {
			t.Errorf("%.100q gave %v, %v", content, warnings, err)
		}
	}
}
