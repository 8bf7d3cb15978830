package job

import (
	"fmt"
	"strings"
	"testing"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

const stripeKey = "sk_live_4eC39HqLyjWD"

func (t *transcript) write(stream int, text string) { t.add([]chunk{{stream, []byte(text)}}) }

func TestTheTranscriptIsTheEndAndStartsWithAWholeCharacter(t *testing.T) {
	for _, c := range []struct {
		written, want string
		truncated     bool
	}{
		{"", "", false},
		{strings.Repeat("x", leasesvc.MaxOutput), strings.Repeat("x", leasesvc.MaxOutput), false},
		{strings.Repeat("語", 20_000), strings.Repeat("語", leasesvc.MaxOutput/3), true},
	} {
		kept := newTranscript(newSecrets(nil, nil))
		for rest := c.written; rest != ""; rest = rest[min(len(rest), 1000):] {
			kept.write(0, rest[:min(len(rest), 1000)])
		}
		if got, truncated := kept.final(); got != c.want || truncated != c.truncated {
			t.Errorf("of %d bytes, got %d, truncated: %v", len(c.written), len(got), truncated)
		}
	}
}

func TestTheTranscriptDoesNotStartInsideAnEscapeSequence(t *testing.T) {
	for _, escape := range []string{"\x1b[38;5;2m", "\x1b(B", "\x1b]0;a title\a"} {
		for inside := 1; inside < len(escape); inside++ {
			rest := strings.Repeat("x", leasesvc.MaxOutput-inside)
			kept := newTranscript(newSecrets(nil, nil))
			kept.write(0, "earlier"+escape+rest)
			if got, _ := kept.final(); got != rest {
				t.Errorf("cut in %q, the text begins %q and has %d bytes", escape, got[:20], len(got))
			}
		}
	}
}

func TestAnEscapeSequenceThatNeverEndsLeavesTheLastWords(t *testing.T) {
	kept := newTranscript(newSecrets(nil, nil))
	kept.write(0, "\x1b]"+strings.Repeat("x", leasesvc.MaxOutput)+"FATAL")
	if got, _ := kept.final(); !strings.HasSuffix(got, "FATAL") {
		t.Errorf("%d bytes are kept, without the last", len(got))
	}
}

func TestABulkDoesNotPushOutWhatWasReadWithIt(t *testing.T) {
	kept := newTranscript(newSecrets(nil, nil))
	kept.add([]chunk{{1, []byte("FATAL")}, {0, make([]byte, leasesvc.MaxOutput)}})
	if got, _ := kept.final(); !strings.HasSuffix(got, "FATAL") {
		t.Errorf("the text ends with %q", got[len(got)-10:])
	}
}

func TestWhichNamesMarkASecret(t *testing.T) {
	for want, names := range map[bool]string{
		true: `KEY STRIPE_KEY AWS_SECRET_ACCESS_KEY GITHUB_TOKEN PGPASSWORD MYSQL_PWD DB_PASS DBPASS GCP_CREDENTIALS SECRET_KEY_BASE
			TOKEN2 apiKey --password Pwd db.password SLACK_WEBHOOK_URL LEASESVC_CRONTAB_STRIPE_KEY`,
		false: `PWD OLDPWD LEASESVC_CRONTAB_PWD TOKEN_FILE PGPASSFILE SSH_AUTH_SOCK KEY_PATH SECRET_NAME MONKEY BYPASS KEYBOARD
			SSH_PUBLIC_KEY SORT_KEY key max_tokens PATH`,
	} {
		for name := range strings.FieldsSeq(names) {
			if namesASecret(name) != want {
				t.Errorf("%s: want %v", name, want)
			}
		}
	}
}

func TestSecretsAreMaskedHoweverTheyAreWritten(t *testing.T) {
	environment := []string{
		"STRIPE_KEY=" + stripeKey, "A_TOKEN=it's \"long\"", "TLS_KEY=first-line-AAAA\nsecond-line-BBBB\n",
		"PGPASSWORD=postgres", "USE_KEY=1", "DATABASE_URL=postgres://app:p%40ss-w0rd@db/shop", "PWD=/srv/shop-1",
	}
	args := []string{"sh", "-c", `B_SECRET=inline-1;C_SECRET='inline two' ./job --token=inline-3`, "D_KEY=inline four"}
	for written, want := range map[string]string{
		"+ curl -u " + stripeKey + ": x\n":              "+ curl -u ***: x\n",
		`+ echo 'it'\''s "long"' {"t":"it's \"long\""}`: `+ echo '***' {"t":"***"}`,
		"first-line-AAAA\nsecond-line-BBBB\nok":         "***\nok",
		"> first-line-AAAA\r\n> second-line-BBBB\r\n":   "> ***\r\n> ***\r\n",
		"postgres 1 /srv/shop-1 key=user-1234":          "postgres 1 /srv/shop-1 key=user-1234",
		"p@ss-w0rd, p%40ss-w0rd":                        "***, ***",
		"inline-1, inline two, inline-3, inline four":   "***, ***, ***, ***",

		"+ PGPASSWORD=abc psql\n":                      "+ PGPASSWORD=*** psql\n",
		"+ T_TOKEN=from-vault\n+ use from-vault\n":     "+ T_TOKEN=***\n+ use ***\n",
		"+ X_KEY='a b'\\''c\nd' e\n":                   "+ X_KEY=*** e\n",
		"+ export 'X_KEY=a b' c\n":                     "+ export 'X_KEY=***' c\n",
		"X_PASSWORD=a b\nHOME=/\n":                     "X_PASSWORD=***\nHOME=/\n",
		"missing 'X_KEY=' here\nsay X_KEY=\"oh\nFATAL": "missing 'X_KEY=' here\nsay X_KEY=***\nFATAL",
		"GET /a?access_token=abc&b=1\n":                "GET /a?access_token=***&b=1\n",

		"redis://:x@h amqp://u:a@b@h/v s3://u:a/b@h\n":    "redis://:***@h amqp://u:***@h/v s3://u:***@h\n",
		"http://h:80/a@b ssh://git@h:22 http://[::1]/@me": "http://h:80/a@b ssh://git@h:22 http://[::1]/@me",
	} {
		for _, size := range []int{1, 7, len(written)} {
			kept := newTranscript(newSecrets(environment, args))
			for rest := written; rest != ""; rest = rest[min(len(rest), size):] {
				kept.write(0, rest[:min(len(rest), size)])
			}
			if got, _ := kept.final(); got != want {
				t.Errorf("in writes of %d bytes, got %q, want %q", size, got, want)
			}
		}
	}
}

func TestTheOtherStreamCannotSplitASecret(t *testing.T) {
	kept := newTranscript(newSecrets([]string{"KEY=" + stripeKey}, nil))
	kept.write(0, stripeKey[:9])
	kept.write(1, "warning\n")
	kept.write(0, stripeKey[9:]+"\n")
	if got, _ := kept.final(); got != "***warning\n\n" {
		t.Errorf("got %q", got)
	}
}

func TestTheStartOfTheKeptPartCannotSplitASecret(t *testing.T) {
	filler := strings.Repeat("\n", leasesvc.MaxOutput-4)
	for _, cut := range []string{stripeKey, "A_TOKEN=abcdefgh", "db://u:abcdefgh@"} {
		kept := newTranscript(newSecrets([]string{"KEY=" + stripeKey}, nil))
		kept.write(0, strings.Repeat("\n", 100_000)+cut+filler)
		if got, _ := kept.final(); strings.Trim(got, "@\n") != maskedAs {
			t.Errorf("of %q, it kept %q", cut, strings.TrimSpace(got))
		}
	}
}

func TestASecretThatWasShownLongAgoStaysMasked(t *testing.T) {
	kept := newTranscript(newSecrets(nil, nil))
	kept.write(1, "+ TOKEN=from-vault\n")
	for i := range 2 * maxLearned {
		kept.write(1, fmt.Sprintf("fetched the page after next_token=%030d\n", i))
	}
	kept.write(0, "from-vault")
	if got, _ := kept.final(); !strings.HasSuffix(got, "next_token=***\n***") {
		t.Errorf("the text ends with %q", got[len(got)-60:])
	}
}

func TestNoInterimTextShowsPartOfASecret(t *testing.T) {
	const written = "a ZZZZZZ-1 b db://u:ZZ/ZZ@h c X_KEY=ZZ d Y_KEY='ZZ\nZZ' e\n"
	kept := newTranscript(newSecrets([]string{"KEY=ZZZZZZ-1"}, nil))
	for i := range len(written) {
		kept.write(0, written[i:i+1])
		if got, _ := kept.interim(); strings.Contains(got, "Z") {
			t.Errorf("after %q, it shows %q", written[:i+1], got)
		}
	}
	if got, _ := kept.interim(); got != "a *** b db://u:***@h c X_KEY=*** d Y_KEY=*** e\n" {
		t.Errorf("in the end it shows %q", got)
	}
}
