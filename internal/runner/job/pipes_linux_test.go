package job

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPipesAreReadInTheOrderOfTheirWritesAndEmptied(t *testing.T) {
	ends, sources, err := openPipes(maxStreams)
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(ends)
	defer sources[0].rest()
	bulk := strings.Repeat("x", 200_000)
	for first, end := range ends {
		must(unix.FcntlInt(end.Fd(), unix.F_SETPIPE_SZ, len(bulk)))
		must(end.WriteString(bulk))
		must(ends[1-first].WriteString("last"))
		got := must(sources[0].read())
		if len(got) != 2 || got[0].stream != first || string(got[0].data) != bulk || string(got[1].data) != "last" {
			t.Errorf("with stream %d first, got %d chunks, from stream %d on", first, len(got), got[0].stream)
		}
	}
}

func TestAPipeOfPacketsIsEmptiedToo(t *testing.T) {
	ends, sources, err := openPipes(1)
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(ends)
	must(unix.FcntlInt(ends[0].Fd(), unix.F_SETFL, unix.O_DIRECT))
	must(ends[0].WriteString("one "))
	must(ends[0].WriteString("two"))
	if got := sources[0].rest(); len(got) != 1 || string(got[0].data) != "one two" {
		t.Errorf("got %v", got)
	}
}
