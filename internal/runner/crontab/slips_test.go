package crontab

import (
	"fmt"
	"strings"
	"testing"
)

// wantWarning wants one warning with that text, or for no text none.
func wantWarning(t *testing.T, content, want string) {
	t.Helper()
	warnings := mustParse(t, content, userFile).Warnings
	if want == "" && len(warnings) > 0 || want != "" && (len(warnings) != 1 || !strings.Contains(warnings[0].Text, want)) {
		t.Errorf("%q gave %v, want %q", content, warnings, want)
	}
}

func TestAPercentThatIsPlainlyNoInputIsAFault(t *testing.T) {
	for _, command := range []string{
		`date +%F`, `job && date -u +day-%j >> log`, `job --stamp +%s`,
		`cleanup --keep 20% /var/data`, `cleanup --keep=2.5%`, `check_disk -w20% -c10%`, `job 80%; other`,
		`curl https://example.com/a%20b`, `wget http://example.com/%C3%A9`, `psql postgres://me:p%40ss@db/app`,
		`printf %s hello`, `echo done%now`, `cd /srv && stat -c %s file`, `expr 7 % 2`, `ping fe80::1%eth0`, `PASSWORD=a%b job`,
		`git log --format=%H`, `curl -w %{http_code} example.com`, `ffmpeg -i in out%03d.png`,
		`tar cf dump-%F.tar .`, `job > /var/log/%a.log`, `rotate log%Y%m%d`, `job %H:%M`,
		`leasesvc run g/x --schedule @daily -c 'date +'%F`,
	} {
		t.Run(command, func(t *testing.T) {
			_, err := Parse("@daily "+command, userFile)
			wantFault(t, err, 1, `write \%`)
		})
	}
}

func TestAPercentThatMayBeInputGetsAWarning(t *testing.T) {
	for _, command := range []string{
		`mysqldump -pab%cd shop`, `job --password=ab%cd`, `/usr/bin/time -f %e job`, `xargs -I % cp % /srv`, `lvcreate -l 10%FREE -s vg/a`,
		`job a%b >> /var/log/job 2>&1`, `psql postgres://db/app%delete from t`, `sms +4712345678%Hello`,
	} {
		wantWarning(t, "@daily "+command, `write \%`)
	}
}

func TestRealInputLoadsInSilence(t *testing.T) {
	for _, command := range []string{
		`mail -s x joe%Dear Joe,%%Bye`, `mail -s "It's 10pm" joe%Joe,%%Where are your kids?%`, `mail user1% Hello`,
		`mail joe >/dev/null 2>&1% Hello`, `mail joe && echo sent%Hello`, `sendmail -t%To: joe%%Hello`, `mail joe %I am late`,
		`nc localhost 11211%flush_all`, `psql shop%select 7 \% 2;`, `cat >> /var/log/marks%A mark`, `bc -l%1+1`,
		`/sbin/fdisk /dev/sdx%n%p%1%%w`, `./install%y%n`, `kubectl apply -f -%kind: Pod`, `curl -d @- example.com%{"a":1}`,
		`echo "$(cat)"%text`, `while read x; do echo $x; done%a%b`, `date; wall%Going down`,
		`job # at 50% of the load`, `echo hi # date +%F`, `echo hi%`, `date +\%F`,
	} {
		wantWarning(t, "@daily "+command, "")
	}
}

func TestFormsOfBashGetAWarningUnderSh(t *testing.T) {
	for command, want := range map[string]string{
		`slow.sh &> /dev/null`: "background", `job &>> log`: "write >> FILE 2>&1", `job >& log`: ">&", `a |& b`: "|&",
		`job <<< text`: "<<<", `[[ -f a ]] && job`: "[[", `(( a > 1 )) && job`: "((", `diff <(a) b`: "<(", `a=(b c); job`: "array",
		`source env && job`: "source", `set -eo pipefail; a | b`: "pipefail", `[ "$(a)" == b ] && job`: "==", `job $'\t'`: "$'",
		`sleep $((RANDOM \% 60)); job`: "$RANDOM", `job $RANDOM`: "$RANDOM", `job ${A:0:2}`: "${", `job ${A/b/c}`: "${", `job ${A^^}`: "${",
		`rm a.{log,tmp}`: "{a,b}", `echo -e 'a\n'`: "echo -e", `declare A=b; job`: "declare", `let a=1`: "let", `job $(a &> b)`: "&>",
		`leasesvc run g/x --schedule @daily -c 'job &> log'`: "&>",

		`job > log 2>&1`: "", `job >&2 3>&-`: "", `bash -c 'job &> log'`: "", `. ./env && export A=b && job ${A:-c} ${A#d} $((1+2))`: "",
		`find . -exec rm {} +`: "", `awk '{a,b}'`: "", `a & > log b`: "",
	} {
		wantWarning(t, "@daily "+command, want)
		wantWarning(t, "SHELL=/bin/bash\n@daily "+command, "")
	}
}

func TestOptionsOfOtherCronsAreNoPartOfTheCommand(t *testing.T) {
	want := lastJob(t, "0 3 * * * root /app/job -n", systemFile)
	for _, start := range []string{"0 3 * * * root -n ", "0 3 * * * root -n\t-q ", "0 3 * * * root -ns ", "-0 3 * * * root "} {
		file := mustParse(t, start+"/app/job -n", systemFile)
		if job := file.Jobs[0]; job.Digest() != want.Digest() || len(file.Warnings) > 0 {
			t.Errorf("%s gave %+v and %v", start, job, file.Warnings)
		}
		if wrapped, _, err := file.Wrap(program); !strings.HasPrefix(wrapped, start+program) {
			t.Errorf("%s was wrapped as %s, %v", start, wrapped, err)
		}
	}
	for line, want := range map[string]string{"0 3 * * * -x /app/job": "begins with an option", "@daily --now": "begins with an option", "@daily -n": "no command"} {
		_, err := Parse(line, userFile)
		wantFault(t, err, 1, want)
	}
}

func TestABlankInsideAFieldIsAFault(t *testing.T) {
	for _, fields := range []string{
		"30 7 * * 1 - 5", "30 7 * * 1 -5", "30 7 * * 1- 5", "30 7 * * 1 – 5", "30 7 * * 1, 3", "30 7 * * 1 ,3", "30 7 * * mon - fri",
		"30 7 * * mon, fri", "30 7 * * mon -fri", "30 7 * * mon fri", "0 9 - 17 * * *", "0, 30 * * * *", "*/ 5 * * * *", "* /5 * * * *", "0 0 * * * /2",
	} {
		t.Run(fields, func(t *testing.T) {
			_, err := Parse(fields+" job", userFile)
			wantFault(t, err, 1, "without blanks")
		})
	}
}

func TestAUserColumnIsNoticedOnAHostThatLacksTheUser(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, command := range []string{"deploy /app/job", "deploy tidy", "shopuser cd /app && job", "shopuser php artisan", "shopuser nice job", "shopuser A=b job", "postgres vacuumdb"} {
		wantWarning(t, "0 3 * * * "+command, "give --system")
	}
	for _, command := range []string{"deploy", "deploy --all", "php8.2 /app/artisan", "nice /app/job", "cd /app && job", "restic backup /srv", "tidy.sh /srv", "/bin/deploy /app"} {
		wantWarning(t, "0 3 * * * "+command, "")
	}
}

func TestWhatOtherCronsReadOtherwiseGetsAWarning(t *testing.T) {
	for content, want := range map[string]string{
		`@daily job a\\b`:      "one backslash",
		`@daily job a\\\\b \n`: "",
		`@daily cat%a\\b`:      "",

		"@daily a\nCRON_TZ=Asia/Tokyo\n@daily b\nCRON_TZ=UTC\n@daily c": "the job on line 1 follows the host's zone",
		"@daily a\nCRON_TZ=Asia/Tokyo":                                  "the job on line 1",
		"CRON_TZ=UTC\n@daily a\nCRON_TZ=Asia/Tokyo\n@daily b\nCRON_TZ=": "",
		"@reboot a\nCRON_TZ=Asia/Tokyo\n@daily b":                       "",
		"@daily a\nPATH=/opt/bin\nA=b":                                  "there are none",
		"CRON_TIMEZONE=UTC\n@daily a":                                   "CRON_TZ does",
		"RANDOM_DELAY=30\n@daily a":                                     "RANDOM_DELAY",
		"RANDOM_DELAY=0\n@daily a":                                      "",
	} {
		wantWarning(t, content, want)
	}
}

func TestALockOutsideTheGroupGetsAWarning(t *testing.T) {
	for flags, want := range map[string]string{"--lock db": "begin with g/", "--lock=group/db": "begin with g/", "--lock g/db": "", "--lock=g/db": ""} {
		wantWarning(t, "# lease: x "+flags+"\n@daily job", want)
		wantWarning(t, "@daily leasesvc run g/x --schedule @daily "+flags+" -c job", want)
	}
}

func TestNoMessageRepeatsAnArgumentOrAValue(t *testing.T) {
	for _, line := range []string{
		"CRON_TZ=hunter2", "RANDOM_DELAY=hunter2", "@daily -phunter2", "@daily deploy /app/hunter2", `@daily job hunter2\\b`,
		"@daily job &> hunter2", "@daily job ${hunter2:1}", "@daily job $((1 hunter2))", "@daily [[ a hunter2 b ]]",
		"@daily job ${a@hunter2}", "@daily for hunter2 x", "@daily (a) hunter2", "# lease: --lock hunter2\n@daily job",
		"@daily leasesvc run x --schedule @daily -- a; 'curl example.com/hunter2'", "@daily leasesvc run x --schedule hunter2 -- a",
	} {
		file, err := Parse(line, userFile)
		said := fmt.Sprint(err)
		if err == nil {
			said = fmt.Sprint(file.Warnings)
		}
		if !strings.Contains(said, "line ") || strings.Contains(said, "hunter2") {
			t.Errorf("%s gave %s", line, said)
		}
	}
}
