package witness

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestCheckFindsEachKindOfViolation(t *testing.T) {
	for lines, want := range map[string]string{
		"a 1 9 10\na 1 9 20\nb 2 8 30\nb 2 8 4": "", // a half-written line counts for nothing
		"a 1 9 10\nb 2 8 20\na 1 9 30\n":        "overlaps",
		"a 1 9 10\na 2 8 20\na 1 9 30\n":        "overlaps",
		"a 2 9 10\nb 1 8 20\n":                  "ran after",
		"a 1 9 10\nb 1 8 20\n":                  "share an epoch",
	} {
		got := &complaints{TB: t}
		log := New(got)
		if err := os.WriteFile(log.path, []byte(lines), 0); err != nil {
			t.Fatal(err)
		}
		log.Check()
		if !strings.Contains(got.text, want) || (want == "") != (got.text == "") {
			t.Errorf("%q: got %q, want %q", lines, got.text, want)
		}
	}
}

func TestAWitnessRecordsItsTermAndExitsAsTold(t *testing.T) {
	log := New(t)
	args := log.Command("a", Options{For: 20 * time.Millisecond, ExitCode: 3})
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = []string{"LEASE_EPOCH=7"}
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 3 {
		t.Fatalf("%v: %s", cmd.ProcessState, out)
	}
	if span := log.Await("a"); span.Epoch != 7 || span.PID != cmd.Process.Pid {
		t.Errorf("got %+v", span)
	}
}
