package main

import (
	"errors"
	"os"
)

func inheritedPipe(int) (*os.File, error) {
	return nil, errors.New("a process inherits no numbered descriptors on Windows")
}
