package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
)

// A capture passes a command's output on to this process's own, and keeps its end.
//
// A slow reader slows the command just as it would without a capture, so no
// output is dropped. It never delays the release.
type capture struct {
	// stdout and stderr are for the command.
	stdout, stderr *os.File
	// destinations has an entry for each stream. Two that share a file are one stream.
	destinations []*os.File
	copiers      []*copier
	transcript   *transcript
	// passed is closed once everything has been passed on.
	passed chan struct{}

	mu       sync.Mutex
	failures [maxStreams]error
}

// A chunk is what one read took from the pipe of a stream.
type chunk struct {
	stream int
	data   []byte
}

// A source reads one or more of the command's pipes.
type source interface {
	// read waits for output. The chunks last until the next read.
	read() ([]chunk, error)
	// interrupt makes read fail, now and from now on.
	interrupt()
	// rest takes what is left, and closes the pipes. It does not wait for their end,
	// since the command may have handed one to another process.
	rest() []chunk
}

func newCapture(stdout, stderr *os.File, known *secrets) (*capture, error) {
	c := &capture{destinations: []*os.File{stdout, stderr}, transcript: newTranscript(known), passed: make(chan struct{})}
	if sameFile(stdout, stderr) { // one pipe keeps the two in order
		c.destinations = c.destinations[:1]
	}
	commandEnds, sources, err := openPipes(len(c.destinations))
	if err != nil {
		return nil, err
	}
	c.stdout, c.stderr = commandEnds[0], commandEnds[len(commandEnds)-1]
	for _, from := range sources {
		each := &copier{capture: c, source: from, rest: make(chan []chunk, 1), done: make(chan struct{})}
		c.copiers = append(c.copiers, each)
		go each.copy()
	}
	return c, nil
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// finish completes the transcript once the command is gone. It does not wait for
// the output to be passed on.
func (c *capture) finish() {
	c.stdout.Close()
	c.stderr.Close() // harmless if it is the same file
	for _, each := range c.copiers {
		each.finish()
	}
	go func() {
		for _, each := range c.copiers {
			<-each.done
		}
		close(c.passed)
	}()
}

// passOn gives a stream up after one failure, so that a file gets no gap in its
// middle. The command goes on, and its output is still kept.
func (c *capture) passOn(chunks []chunk) {
	for _, next := range chunks {
		if c.failures[next.stream] != nil { // only the stream's own copier sets it
			continue
		}
		if _, err := c.destinations[next.stream].Write(next.data); err != nil {
			c.mu.Lock()
			c.failures[next.stream] = cmp.Or(errors.Unwrap(err), err)
			c.mu.Unlock()
		}
	}
}

// failure says why some output could not be passed on, if that has happened.
func (c *capture) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(c.failures[:]...); err != nil {
		return fmt.Errorf("some of the command's output could not be passed on: %w", err)
	}
	return nil
}

// A copier serves one source.
type copier struct {
	capture *capture
	source  source
	// rest gets what finish found in the pipes.
	rest chan []chunk
	done chan struct{}
	// reading is held from a read until its bytes are in the transcript.
	reading sync.Mutex
}

func (c *copier) copy() {
	defer close(c.done)
	for {
		c.reading.Lock()
		chunks, err := c.source.read()
		c.capture.transcript.add(chunks)
		c.reading.Unlock()
		if err != nil {
			break
		}
		c.capture.passOn(chunks)
	}
	c.capture.passOn(<-c.rest)
}

func (c *copier) finish() {
	c.source.interrupt()
	c.reading.Lock()
	defer c.reading.Unlock()
	rest := c.source.rest()
	c.capture.transcript.add(rest)
	c.rest <- rest
}
