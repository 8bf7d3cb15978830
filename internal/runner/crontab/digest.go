package crontab

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// Hosts on different releases compare these digests, so what goes into them must not change.

// CommandDigest stands for what the job does: its user, command and input.
func (j *Job) CommandDigest() string {
	return digest(j.User, strings.TrimRight(j.Command, blanks), j.Input)
}

// Digest stands for what the job does, and when and under which lease. It leaves
// out the variables, the line's number and a zone that is only the host's.
func (j *Job) Digest() string {
	zone, _ := j.Zones()
	parts := []string{j.Name, fmt.Sprint(j.Kind), j.fields, zone, j.CommandDigest()}
	for i := 0; i < len(j.Flags); i++ {
		// The zone counts the same wherever it was chosen, since Wrap moves it into the flags.
		switch flag := j.Flags[i]; {
		case flag == "--timezone":
			i++
		case !strings.HasPrefix(flag, "--timezone="):
			parts = append(parts, flag)
		}
	}
	return digest(parts...)
}

// Version stands for all that the file says of its jobs. It is empty if there are none.
func (f *File) Version() string {
	if len(f.Jobs) == 0 {
		return ""
	}
	var parts []string
	counted := 0 // a job has the variables of the one above it, and perhaps more
	for _, job := range f.Jobs {
		catchUp := ""
		if job.CatchUp != nil {
			catchUp = fmt.Sprint(job.CatchUp.Milliseconds())
		}
		parts = append(parts, fmt.Sprint(job.Line), job.Digest(), digest(job.Variables[counted:]...),
			catchUp, fmt.Sprint(job.Late.Milliseconds()), fmt.Sprint(job.Failures))
		counted = len(job.Variables)
	}
	return digest(parts...)
}

// digest parts its texts with NUL, which no line can hold.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:6])
}
