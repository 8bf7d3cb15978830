package job

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"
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

func TestAStuckReaderNeitherHoldsBackTheTailNorLosesOutput(t *testing.T) {
	reader, writer := pipe(t)
	c := must(newCapture(writer, writer, newSecrets(nil, nil)))
	// Filling the reader's pipe first leaves the copy stuck in its first write.
	filler := bytes.Repeat([]byte("-"), 2<<20)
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
	if got, _ := c.transcript.final(); got != want {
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
