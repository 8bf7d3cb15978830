package supervise

import (
	"encoding/binary"
	"io"

	"golang.org/x/sys/unix"
)

// A message is one datagram between the starter and its guard.
type message struct {
	Kind  kind
	Value int64
}

type kind uint8

const (
	// To the guard.
	setDeadline    kind = iota // nanoseconds of CLOCK_BOOTTIME; the first one starts the command
	signalAll                  // a signal
	signalDetached             // a signal that the command's process group has had already
	signalCommand              // a signal for the command alone

	// From the guard.
	started
	tooLate
	execFailed   // an errno
	setupFailed  // an errno
	exited       // the command's exit code
	killed       // the same, when a deadline was the cause
	outlived     // descendants remain
	onlyDetached // none of them is in the command's session
	cutShort     // some that were in it have been signalled or killed
	stuck        // some cannot be killed
	emptied      // none remain
)

// send drops errors: each side learns of the other's death by reading.
func send(w io.Writer, k kind, value int64) {
	_ = binary.Write(w, binary.NativeEndian, message{k, value})
}

func receive(r io.Reader) (m message, err error) {
	err = binary.Read(r, binary.NativeEndian, &m)
	return m, err
}

// bootTime is shared by processes, is never set, and runs through a suspend.
func bootTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel that Go supports has it
	return now.Nano()
}
