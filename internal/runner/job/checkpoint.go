package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/text"
)

const (
	maxCheckpoint = 4 << 10
	// saveEvery bounds the work that a crash repeats, and the writes of a busy command.
	saveEvery = time.Second
)

// A checkpointFile is where a command leaves its checkpoint. A file needs no
// key or secret, and any language can write one.
type checkpointFile struct {
	path string
	// content is what the file held when it was last taken as the checkpoint.
	content string
}

// newCheckpointFile makes a folder too, so that the command can rename a file into place.
func newCheckpointFile(checkpoint string) (*checkpointFile, error) {
	dir, err := os.MkdirTemp("", "leasesvc-")
	if err != nil {
		return nil, err
	}
	f := &checkpointFile{path: filepath.Join(dir, "checkpoint")}
	if checkpoint != "" {
		f.content = checkpoint + "\n"
	}
	return f, os.WriteFile(f.path, []byte(f.content), 0o600)
}

func (f *checkpointFile) remove() {
	if f != nil {
		_ = os.RemoveAll(filepath.Dir(f.path)) // the system clears away what is left
	}
}

// changed returns the checkpoint if the command has written a new one. An empty
// or missing file is no change, since that is how a rewrite begins.
func (f *checkpointFile) changed() (*string, error) {
	if f == nil {
		return nil, nil
	}
	content, err := f.read()
	if errors.Is(err, os.ErrNotExist) || err == nil && (content == "" || content == f.content) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the checkpoint was not saved: %w", err)
	}
	checkpoint := strings.TrimSuffix(strings.TrimSuffix(content, "\n"), "\r")
	if len(checkpoint) > maxCheckpoint {
		return nil, errors.New("the checkpoint was not saved: it is longer than 4 KiB")
	}
	if err := text.Free(checkpoint, maxCheckpoint); err != nil {
		return nil, fmt.Errorf("the checkpoint was not saved: it %w", err)
	}
	f.content = content
	return &checkpoint, nil
}

// read stops just past the longest checkpoint and its line ending.
func (f *checkpointFile) read() (string, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxCheckpoint+int64(len("\r\n"))+1))
	return string(content), err
}

// keepSaving saves each new checkpoint until stop is called. If a save fails,
// the release carries that checkpoint again.
func (j *job) keepSaving(term *leasesvc.Term) (stop func()) {
	if j.checkpoint == nil {
		return func() {}
	}
	// A command that was told to stop may go on making progress.
	ctx, cancel := context.WithCancel(context.Background())
	var (
		saving sync.WaitGroup
		warn   sync.Once
	)
	saving.Go(func() {
		var unsaved *string
		for ticks := time.Tick(saveEvery); ; {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			checkpoint, err := j.checkpoint.changed()
			if unsaved = cmp.Or(checkpoint, unsaved); unsaved != nil && term.Save(ctx, *unsaved) == nil {
				unsaved = nil
			}
			if err != nil {
				// A stderr that nobody reads must not hold up the release.
				warn.Do(func() { go j.report.Warn(err.Error()) })
			}
		}
	})
	return func() {
		cancel()
		saving.Wait()
	}
}
