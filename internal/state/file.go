package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

var (
	errDamaged      = errors.New("the file is damaged")
	errOtherVersion = errors.New("another version of ibarp wrote the file")
)

// A File holds one value of type T, which must be one that encoding/json can encode.
type File[T any] struct {
	folder  *Folder
	name    string
	version int
}

// NewFile names a file in the folder. The version starts at 1, and must grow with any
// change to T that an older server would misread.
func NewFile[T any](folder *Folder, name string, version int) File[T] {
	return File[T]{folder: folder, name: name, version: version}
}

// Load reads the value from the disk. It returns the zero value if there is none, or if
// the file cannot be used. In that case it logs why.
func (f File[T]) Load() T {
	var zero T
	dir := f.folder.Dir()
	if dir == "" {
		return zero
	}
	path := filepath.Join(dir, f.name)
	value, err := f.readInTime(path)
	if err == nil {
		return value
	}

	if errors.Is(err, errDamaged) {
		err = setAside(path, err)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		f.folder.log.Warn("starting without a file of the state folder", "file", path, "error", err)
	}
	return zero
}

// readInTime is read, but gives up on a disk that hangs. A system call cannot be
// cancelled, so the goroutine is then left to end by itself.
func (f File[T]) readInTime(path string) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := f.read(path)
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(diskTimeout):
		var zero T
		return zero, errors.New("the disk does not respond")
	}
}

func (f File[T]) read(path string) (value T, err error) {
	stored, err := readContents(path, f.version)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(stored.Data, &value); err != nil {
		return value, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return value, nil
}

// setAside renames a damaged file, so that the next write does not destroy it. It adds that to the error.
func setAside(path string, damage error) error {
	aside := path + ".damaged"
	if err := os.Rename(path, aside); err != nil {
		return damage
	}
	return fmt.Errorf("%w; it is kept as %s", damage, filepath.Base(aside))
}

// Save replaces the value, without waiting for the disk. The channel is closed once
// the write has succeeded or failed.
func (f File[T]) Save(value T) <-chan struct{} {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("state: %T cannot be encoded: %v", value, err))
	}
	return f.folder.save(f.name, contents{Version: f.version, Data: data})
}

// contents is the layout of every file.
type contents struct {
	Version int             `json:"version"`
	Data    json.RawMessage `json:"data"`
}

// readContents reads a file that must have the given version.
func readContents(path string, version int) (contents, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return contents{}, err
	}
	var stored contents
	if err := json.Unmarshal(text, &stored); err != nil {
		return contents{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if stored.Version < 1 {
		return contents{}, fmt.Errorf("%w: it has no format version", errDamaged)
	}
	if stored.Version != version {
		return contents{}, fmt.Errorf("%w: it has format %d, and this server knows format %d; run that version again, or delete the file",
			errOtherVersion, stored.Version, version)
	}
	return stored, nil
}

// write replaces a file atomically, unless another version of ibarp owns it.
func (c contents) write(path string) error {
	if _, err := readContents(path, c.Version); errors.Is(err, errOtherVersion) {
		return err
	}
	text, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, append(text, '\n'), 0o600, renameio.WithTempDir(dir))
}
