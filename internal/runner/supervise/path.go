package supervise

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

// An ExecError says that the command itself is missing or cannot be executed.
type ExecError struct {
	Name string
	Err  error
}

func (e *ExecError) Error() string {
	if errors.Is(e.Err, syscall.ENOEXEC) {
		return e.Name + ": neither a script nor a program for this machine"
	}
	return e.Name + ": " + e.Err.Error()
}

// Code is the shell's exit code for the error: 127 if not found, else 126.
func (e *ExecError) Code() int {
	if errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist) {
		return 127
	}
	return 126
}

// LookPath finds a command as a shell would. Its error is an [*ExecError].
func LookPath(name string) (string, error) {
	if _, set := os.LookupEnv("PATH"); !set {
		_ = os.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin") // cannot fail: the name is valid
		defer os.Unsetenv("PATH")
	}
	path, err := exec.LookPath(name)
	if err == nil || errors.Is(err, exec.ErrDot) { // the user's own PATH asked for it
		return path, nil
	}
	for errors.Unwrap(err) != nil { // the wrappers only repeat the name
		err = errors.Unwrap(err)
	}
	return "", &ExecError{name, err}
}

// isText tells a script from a program for another machine as shells do: by a
// NUL in the first line.
func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 256)
	n, _ := file.Read(start) // an empty file is a script too
	line, _, _ := bytes.Cut(start[:n], []byte("\n"))
	return !bytes.Contains(line, []byte{0})
}
