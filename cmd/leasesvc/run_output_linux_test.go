package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// output reads what is kept of a term of "job".
func (r *rig) output(epoch int64) leasesvc.Output {
	r.t.Helper()
	output, err := r.api.Output(context.Background(), "job", epoch)
	r.must(err)
	return output
}

func (r *rig) untilEnded(epoch int64) {
	r.t.Helper()
	r.until("the term ends", func() bool {
		lease, err := r.api.Get(context.Background(), "job")
		return err == nil && lease.Previous != nil && lease.Previous.Epoch == epoch
	})
}

func TestKeptOutputIsPassedOnUnchangedAndShownAsText(t *testing.T) {
	r := newRig(t)
	const written = "a\tb\r\n\x1b[2J\xff\x00é\n"
	r.write("data", written)
	if got := r.run(shScript("cat data; echo oops >&2"), "--keep-output").want(0, "oops"); got != written {
		t.Errorf("passed on %q", got)
	}
	r.shell(`"$0" run job --keep-output -c 'echo 1; echo 2 >&2; cat data; printf 3 >&2' 2>&1`).wantOutput("1\n2\n" + written + "3")
	if got := r.cli("logs", "job").want(0, "epoch 2"); got != "1\n2\na\tb\n\\x1b[2J\ufffd\ufffdé\n3\n" {
		t.Errorf("logs printed %q", got)
	}
	r.run([]string{"true"}, "--keep-output").want(0)
	r.cli("logs", "job").want(0, "epoch 3 printed nothing")
}

func TestOnlyTheEndOfMuchOutputIsKept(t *testing.T) {
	r := newRig(t)
	r.shell(`"$0" run job --keep-output -c 'yes | head -c 50000000; echo end' | wc -c`).wantOutput("50000004\n")
	if got := r.output(1); !got.Truncated || len(got.Text) != leasesvc.MaxOutput || !strings.HasSuffix(got.Text, "y\nend\n") {
		t.Errorf("kept %d bytes, truncated: %v", len(got.Text), got.Truncated)
	}
	r.cli("logs", "job").want(0, "the end of")
}

func TestOutputThatCannotBePassedOnFailsNoJob(t *testing.T) {
	r := newRig(t)
	r.shell(`"$0" run job --keep-output -c 'seq 200000' >/dev/full`).want(0, "could not be passed on", "no space")
	r.shell(`"$0" run job --keep-output -c 'seq 200000' | true`).want(0, "could not be passed on", "broken pipe")
	r.wantOutcomes("released", "released")
	if got := r.output(2).Text; !strings.HasSuffix(got, "\n200000\n") || !strings.Contains(r.lease().Previous.Note, "passed on") {
		t.Errorf("kept %d bytes, with the note %q", len(got), r.lease().Previous.Note)
	}
}

func TestAStuckReaderDelaysNoReleaseAndLosesNothing(t *testing.T) {
	r := newRig(t)
	// This is more than the reader's pipe holds, and less than it and the command's together.
	p := r.shell(`"$0" run job --keep-output -c 'head -c 100000 /dev/zero' | { ` + untilGo + `; wc -c; }`)
	r.untilEnded(1)
	r.until("the output is kept", func() bool { _, err := r.api.Output(context.Background(), "job", 1); return err == nil })
	r.write("go", "")
	p.wantOutput("100000\n")

	r.must(syscall.Mkfifo(filepath.Join(r.dir, "unread"), 0o600))
	r.shell(`"$0" run job --keep-output --max-runtime=1 -- yes 1<>unread`).want(124, "--max-runtime")
	r.wantOutcomes("released", "failed (124)")
}

func TestABackgroundChildThatHoldsThePipeIsHeardAndThenStopped(t *testing.T) {
	r := newRig(t)
	r.cli("run", "job", "--keep-output", "--grace=0.2", "-c", "(echo child; echo >ready; exec sleep 600) & until [ -e ready ]; do sleep 0.05; done").want(0, "left processes behind")
	if got := r.output(1).Text; got != "child\n" {
		t.Errorf("kept %q", got)
	}
}

func TestAStandbyKeepsTheOutputOfEachTerm(t *testing.T) {
	r := newRig(t)
	p := r.run(shScript(`echo term $LEASE_EPOCH; [ $LEASE_EPOCH = 2 ] && exit; echo >ready; exec sleep 600`), "--standby", "--keep-output", "--ttl=12")
	r.untilFile("ready")
	r.cli("revoke", "job").want(0)
	p.want(0, "standing by again")
	if first, second := r.output(1).Text, r.output(2).Text; first != "term 1\n" || second != "term 2\n" {
		t.Errorf("kept %q and %q", first, second)
	}
}

func TestTheReleaseDoesNotWaitForTheOutputToBeSaved(t *testing.T) {
	r := newRig(t)
	relay, states := r.relay(), make(chan leasesvc.State, 8)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !strings.HasSuffix(req.URL.Path, "/output") {
			relay.ServeHTTP(w, req)
			return
		}
		lease, _ := r.api.Get(req.Context(), "job")
		select {
		case states <- lease.State:
		default:
		}
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer front.Close()
	r.run(shScript("exit 3"), "--keep-output", "--url", front.URL, "--retry-for=0").want(3, "output was not kept")
	if len(states) == 0 || <-states != leasesvc.StateFree {
		t.Error("the output was not sent after the release")
	}
}

func TestAProxyThatDecodesThePathIsBlamed(t *testing.T) {
	r := newRig(t)
	relay := r.relay()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		req.URL.RawPath = ""
		relay.ServeHTTP(w, req)
	}))
	defer front.Close()
	r.cli("status", "team/job", "--url", front.URL).want(69, "proxy")
	r.cli("run", "team/job", "--url", front.URL, "-c", "true").want(69, "proxy", "not started")
}
