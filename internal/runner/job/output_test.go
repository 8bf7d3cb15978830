package job

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return reader, writer
}

func TestTheTailIsTheEndAndStartsWithAWholeCharacter(t *testing.T) {
	for _, c := range []struct {
		written, want string
		truncated     bool
	}{
		{"", "", false},
		{strings.Repeat("x", leasesvc.MaxOutput), strings.Repeat("x", leasesvc.MaxOutput), false},
		{strings.Repeat("語", 20_000), strings.Repeat("語", leasesvc.MaxOutput/3), true},
	} {
		var kept tail
		for rest := c.written; rest != ""; rest = rest[min(len(rest), 1000):] {
			kept.add([]byte(rest[:min(len(rest), 1000)]))
		}
		if got, truncated := kept.text(); got != c.want || truncated != c.truncated {
			t.Errorf("of %d bytes, got %d, truncated: %v", len(c.written), len(got), truncated)
		}
	}
}

func TestAStuckReaderNeitherHoldsBackTheTailNorLosesOutput(t *testing.T) {
	reader, writer := pipe(t)
	c := must(newCapture(writer, writer))
	// Filling the reader's pipe first leaves the copy stuck in its first write.
	filler := bytes.Repeat([]byte("-"), 2*pipeCapacity)
	filled := make(chan struct{})
	go func() {
		must(writer.Write(filler))
		close(filled)
	}()
	must(reader.Read(make([]byte, 1)))
	want := ""
	for _, piece := range []string{"out ", "err ", "end"} {
		want += piece
		must(c.stdout.WriteString(piece))
	}
	c.finish()
	if got, _ := c.tail.text(); got != want {
		t.Errorf("the tail is %q", got)
	}
	rest := make([]byte, len(filler)-1+len(want))
	must(io.ReadFull(reader, rest))
	<-filled
	<-c.passed
	if got := strings.TrimLeft(string(rest), "-"); got != want || c.failure() != nil {
		t.Errorf("passed on %q, %v", got, c.failure())
	}
}
