package cron

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

// maxOutputLine is where a longer line of a job's output is broken.
const maxOutputLine = 16 << 10

// passOutput copies a job's output line by line. It reads on when the writes
// fail, so that a closed log does not stop the job.
func (c *LauncherConfig) passOutput(to io.Writer, name string, from io.Reader) {
	reader := bufio.NewReaderSize(from, maxOutputLine)
	for {
		line, err := reader.ReadSlice('\n')
		// One write for each line, so that those of two jobs do not mix.
		switch {
		case len(line) == 0:
		case c.Format != nil:
			_, _ = io.WriteString(to, c.Format(name, strings.TrimRight(string(line), "\r\n"))+"\n")
		case errors.Is(err, io.EOF):
			_, _ = to.Write(append(line, '\n'))
		default:
			_, _ = to.Write(line)
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}
