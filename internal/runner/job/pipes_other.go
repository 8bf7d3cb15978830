//go:build !linux

package job

import (
	"os"
	"time"
)

// readSize is the most that a pipe holds here.
const readSize = 64 << 10

// A plainPipe is read by itself, so its order with the other stream is left to chance.
type plainPipe struct {
	stream int
	file   *os.File
	buffer []byte
}

func openPipes(streams int) (commandEnds []*os.File, sources []source, err error) {
	var ours []*os.File
	for stream := range streams {
		file, commandEnd, err := os.Pipe()
		if err != nil {
			closeAll(append(ours, commandEnds...))
			return nil, nil, err
		}
		ours, commandEnds = append(ours, file), append(commandEnds, commandEnd)
		sources = append(sources, &plainPipe{stream, file, make([]byte, readSize)})
	}
	return commandEnds, sources, nil
}

func (p *plainPipe) read() ([]chunk, error) {
	n, err := p.file.Read(p.buffer)
	if n == 0 {
		return nil, err
	}
	return []chunk{{p.stream, p.buffer[:n]}}, nil
}

// interrupt does nothing on Windows, but there the pipe ends with the job object.
func (p *plainPipe) interrupt() { _ = p.file.SetReadDeadline(time.Now()) }

func (p *plainPipe) rest() []chunk {
	defer p.file.Close()
	_ = p.file.SetReadDeadline(time.Now().Add(time.Second))
	// The last chunk may still be on its way out.
	last := plainPipe{p.stream, p.file, make([]byte, readSize)}
	chunks, _ := last.read()
	return chunks
}
