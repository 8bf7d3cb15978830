package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
	"unicode/utf8"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// pipeCapacity is the most that a pipe holds, even one that the command has enlarged.
const pipeCapacity = 1 << 20

// A capture passes a command's output on to this process's own, and keeps its end.
//
// A slow reader slows the command just as it would without a capture, so no
// output is dropped. It never delays the release.
type capture struct {
	// stdout and stderr are for the command.
	stdout, stderr *os.File
	streams        []*stream
	tail           tail
	// passed is closed once everything has been passed on.
	passed chan struct{}
}

func newCapture(stdout, stderr *os.File) (*capture, error) {
	c := &capture{passed: make(chan struct{})}
	var err error
	if c.stdout, err = c.addStream(stdout); err != nil {
		return nil, err
	}
	if sameFile(stdout, stderr) { // one pipe keeps the two in order
		c.stderr = c.stdout
	} else if c.stderr, err = c.addStream(stderr); err != nil {
		c.finish()
		return nil, err
	}
	return c, nil
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (c *capture) addStream(destination *os.File) (*os.File, error) {
	source, commandEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &stream{source: source, destination: destination, tail: &c.tail, rest: make(chan []byte, 1), done: make(chan struct{})}
	c.streams = append(c.streams, s)
	go s.copy()
	return commandEnd, nil
}

// finish completes the tail once the command is gone. It does not wait for the
// output to be passed on.
func (c *capture) finish() {
	c.stdout.Close()
	c.stderr.Close() // harmless if it is the same file, or nil
	for _, s := range c.streams {
		s.finish()
	}
	go func() {
		for _, s := range c.streams {
			<-s.done
		}
		close(c.passed)
	}()
}

// failure says why some output could not be passed on, if that has happened.
func (c *capture) failure() (err error) {
	for _, s := range c.streams {
		s.mu.Lock()
		err = cmp.Or(err, s.failure)
		s.mu.Unlock()
	}
	if err != nil {
		return fmt.Errorf("some of the command's output could not be passed on: %w", err)
	}
	return nil
}

// A stream copies one of the command's pipes.
type stream struct {
	source, destination *os.File
	tail                *tail
	// rest gets what finish found in the pipe.
	rest chan []byte
	done chan struct{}

	// reading is held from a read until its bytes are in the tail.
	reading sync.Mutex

	mu      sync.Mutex
	failure error
}

func (s *stream) copy() {
	defer close(s.done)
	buffer := make([]byte, 64<<10)
	for {
		s.reading.Lock()
		data, err := s.read(buffer)
		s.reading.Unlock()
		if err != nil {
			break
		}
		s.passOn(data)
	}
	s.passOn(<-s.rest)
}

func (s *stream) read(buffer []byte) ([]byte, error) {
	n, err := s.source.Read(buffer)
	s.tail.add(buffer[:n])
	return buffer[:n], err
}

// passOn gives up after one failure, so that a file gets no gap in its middle.
// The command goes on, and its output is still kept.
func (s *stream) passOn(data []byte) {
	if len(data) == 0 || s.failure != nil { // only this goroutine sets it
		return
	}
	if _, err := s.destination.Write(data); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failure = cmp.Or(errors.Unwrap(err), err)
	}
}

// finish takes what is left in the pipe, in one read. Waiting for the pipe's end
// could take for ever, since the command may have handed it to another process.
func (s *stream) finish() {
	// Windows has no deadlines on pipes, but there the pipe ends with the job object.
	_ = s.source.SetReadDeadline(time.Now())
	s.reading.Lock()
	defer s.reading.Unlock()
	_ = s.source.SetReadDeadline(time.Now().Add(time.Second))
	rest, _ := s.read(make([]byte, pipeCapacity))
	s.source.Close()
	s.rest <- rest
}

// A tail keeps the end of what was added to it.
type tail struct {
	mu        sync.Mutex
	data      []byte
	truncated bool
}

func (t *tail) add(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, data...)
	if excess := len(t.data) - leasesvc.MaxOutput; excess > 0 {
		t.data, t.truncated = t.data[:copy(t.data, t.data[excess:])], true
	}
}

// Write lets a tail take a copy of a stream.
func (t *tail) Write(data []byte) (int, error) {
	t.add(data)
	return len(data), nil
}

// text does not begin in the middle of a character.
func (t *tail) text() (text string, truncated bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	start := 0
	for t.truncated && start < utf8.UTFMax-1 && !utf8.RuneStart(t.data[start]) {
		start++
	}
	return string(t.data[start:]), t.truncated
}
