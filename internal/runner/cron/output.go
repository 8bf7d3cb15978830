package cron

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

// maxOutputLine is where a longer line of a job's output is broken.
const maxOutputLine = 16 << 10

// passOutput copies a job's output line by line, each with the job's name. It
// reads on when the writes fail, so that a closed log does not stop the job.
func (c *LauncherConfig) passOutput(to io.Writer, name string, from io.Reader) {
	reader := bufio.NewReaderSize(from, maxOutputLine)
	for {
		line, err := reader.ReadSlice('\n')
		if len(line) > 0 {
			cells := strings.Split(strings.TrimRight(string(line), "\r\n"), "\t")
			for i := range cells {
				cells[i] = c.Printable(cells[i])
			}
			// One write for each line, so that those of two jobs do not mix.
			_, _ = io.WriteString(to, name+": "+strings.Join(cells, "\t")+"\n")
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}
