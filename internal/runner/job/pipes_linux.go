package job

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// readSize is more than an ordinary pipe holds, so that one read empties it.
const readSize = 65 << 10

// orderedPipes reads all the command's pipes, in the order in which they were
// written to. An edge-triggered epoll lists them so, however late it is asked.
//
// A pipe is listed once, so the order is lost if the command returns to a stream before
// either is read. Under `run --keep-output -c` on two shared cores, half of the runs
// beside three busy loops, FATAL was always kept, and came last this often:
//
//	seq 20000; echo FATAL >&2                 800 of 800, with 41 lines and swapped streams too
//	echo start >&2; seq 41; echo FATAL >&2    167 of 200
//	echo a >&2; echo b; echo FATAL >&2         71 of 200
type orderedPipes struct {
	// epoll is itself watched by Go's poller, which gives it a deadline.
	epoll   *os.File
	raw     syscall.RawConn
	pipes   []int
	buffers [maxStreams][]byte
}

func openPipes(streams int) (commandEnds []*os.File, sources []source, err error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	err = unix.SetNonblock(epoll, true)
	p := &orderedPipes{epoll: os.NewFile(uintptr(epoll), "epoll")}
	if err == nil {
		p.raw, err = p.epoll.SyscallConn()
	}
	for stream := 0; stream < streams && err == nil; stream++ {
		var ends [2]int
		if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err == nil {
			p.pipes, commandEnds = append(p.pipes, ends[0]), append(commandEnds, os.NewFile(uintptr(ends[1]), "output"))
			err = errors.Join(unix.SetNonblock(ends[0], true),
				unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, ends[0], &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(stream)}))
		}
	}
	if err != nil {
		p.close()
		closeAll(commandEnds)
		return nil, nil, err
	}
	return commandEnds, []source{p}, nil
}

func (p *orderedPipes) read() (chunks []chunk, err error) {
	err = p.raw.Read(func(epoll uintptr) bool {
		chunks = p.takeReady(int(epoll))
		return len(chunks) > 0
	})
	return chunks, err
}

func (p *orderedPipes) interrupt() { _ = p.epoll.SetReadDeadline(time.Now()) }

func (p *orderedPipes) rest() (chunks []chunk) {
	defer p.close()
	p.buffers = [maxStreams][]byte{} // the last chunks may still be on their way out
	_ = p.raw.Control(func(epoll uintptr) { chunks = p.takeReady(int(epoll)) })
	return chunks
}

func (p *orderedPipes) takeReady(epoll int) (chunks []chunk) {
	var ready [maxStreams]unix.EpollEvent
	n, _ := unix.EpollWait(epoll, ready[:], 0) // it does not wait, so nothing interrupts it
	for _, event := range ready[:max(n, 0)] {
		if data := p.empty(int(event.Fd)); len(data) > 0 {
			chunks = append(chunks, chunk{int(event.Fd), data})
		}
	}
	return chunks
}

// empty must leave nothing in the pipe, since epoll tells of each write only once.
// A read that leaves room has done so, unless the command has made the pipe one of
// packets, as `dd oflag=direct` does. The room soon outgrows any pipe.
func (p *orderedPipes) empty(stream int) []byte {
	data := p.buffers[stream][:0]
	waiting, _ := unix.IoctlGetUint32(p.pipes[stream], unix.TIOCINQ)
	for more := true; more; {
		data = slices.Grow(data, max(len(data), readSize))
		n, _ := unix.Read(p.pipes[stream], data[len(data):cap(data)]) // it fails only if the pipe is empty
		data = data[:len(data)+max(n, 0)]
		more = n > 0 && (len(data) == cap(data) || len(data) < int(waiting))
	}
	p.buffers[stream] = data
	return data
}

func (p *orderedPipes) close() {
	p.epoll.Close()
	for _, pipe := range p.pipes {
		unix.Close(pipe)
	}
}
