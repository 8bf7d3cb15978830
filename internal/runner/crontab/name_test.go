package crontab

import "testing"

// These names are a promise to every later release. Never change one to make this test pass.
// Each hash is the start of: printf '%s\n%s\n%s\n%s' USER CRON_TZ SCHEDULE COMMAND | sha256sum
func TestGeneratedNamesNeverChange(t *testing.T) {
	for _, c := range []struct{ user, zone, schedule, command, want string }{
		{"", "", "0 3 * * *", `/opt/backup --password hunter2`, "backup-b4f262"},
		{"root", "", "0 3 * * *", `/opt/backup --password hunter2`, "backup-18c726"},
		{"", "Asia/Tokyo", "0 3 * * *", `/opt/backup --password hunter2`, "backup-c91726"},
		{"", "", "0 4 * * *", `/opt/backup --password hunter2`, "backup-ad70cc"},
		{"", "", "0 3 * * ?", `/opt/backup`, "backup-144a02"},
		{"", "", "@daily", `cd /srv && php artisan schedule:run >> /dev/null 2>&1`, "php-619a6a"},
		{"", "", "@daily", `test -x /usr/sbin/anacron || ( cd / && run-parts --report /etc/cron.daily )`, "run-parts-489e8e"},
		{"", "", "@daily", `source ~/.profile; export A=b; sleep $((RANDOM \% 60)); ./sync.sh`, "sync.sh-04bb79"},
		{"", "", "@daily", `TOKEN=hunter2 $HOME/bin/report.py`, "report.py-7e0942"},
		{"", "", "@daily", `pg_dump shop | gzip > shop-$(date +\%F).gz`, "pg_dump-c2cef0"},
		{"", "", "@daily", `mail -s hello ops%Dear ops,%hunter2`, "mail-2079cf"},
		{"", "", "@daily", `nice -n 19 ionice -c3 flock -xn /run/lock timeout 1h env A=hunter2 rsync a b`, "rsync-f3f4a6"},
		{"", "", "@daily", `sudo -u postgres vacuumdb`, "vacuumdb-444c2d"},
		{"", "", "@daily", `sudo --prompt hunter2 vacuumdb`, "sudo-7baa33"},
		{"", "", "@daily", `flock /run/lock -c 'job hunter2'`, "flock-db11f8"},
		{"", "", "@daily", `'curl https://example.com/hunter2'`, "curl-667311"},
		{"", "", "@daily", `if [ -d /srv ]; then "/opt/tidy" /srv; fi`, "tidy-a10fa9"},
		{"", "", "@daily", `cd /srv && test -f x`, "cd-798ab5"},
		{"", "", "@daily", `$COMMAND hunter2`, "job-ca0324"},
		{"", "", "@daily", `> /var/log/big`, "job-7703f1"},
		{"", "", "@daily", `/opt/größe.sh # size`, "gr-e.sh-178552"},
		{"", "", "@daily", `xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx`, "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-f6a9e5"},
	} {
		options := userFile
		options.System = c.user != ""
		line := "CRON_TZ=" + c.zone + "\n" + c.schedule + " " + c.user + " " + c.command
		if got := lastJob(t, line, options).Name; got != "g/"+c.want {
			t.Errorf("%s is named %s, want g/%s", c.command, got, c.want)
		}
	}
}

func TestANameDependsOnNothingButItsLine(t *testing.T) {
	want := lastJob(t, "0 3 * * * job a", userFile).Name
	elsewhere := userFile
	elsewhere.Timezone = "Asia/Tokyo"
	const content = "SHELL=/bin/bash\nTZ=UTC\n@daily other\n# lease: --attempts 2\n\t0  3\t* * *\t job a \t\r\n"
	if got := lastJob(t, content, elsewhere).Name; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
