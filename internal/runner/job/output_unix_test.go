//go:build unix

package job

import (
	"io"
	"syscall"
	"testing"
)

func TestAPipeThatAnotherProcessStillHoldsIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	reader, writer := pipe(t)
	c := must(newCapture(writer, writer, newSecrets(nil, nil)))
	held := must(syscall.Dup(int(c.stdout.Fd())))
	defer syscall.Close(held)
	must(c.stdout.WriteString("all"))
	must(io.ReadFull(reader, make([]byte, 3)))
	c.finish()
	<-c.passed
	if got, _ := c.transcript.final(); got != "all" {
		t.Errorf("the tail is %q", got)
	}
}
