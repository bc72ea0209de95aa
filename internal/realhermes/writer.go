package realhermes

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed writer.py
var writerSource string

// Writer is Hermes's own store class, open on a home in another process.
type Writer struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
}

// OpenWriter creates or migrates the home's store, and keeps it open.
func OpenWriter(home string) (*Writer, error) {
	w := &Writer{cmd: Python(home, "-c", writerSource, filepath.Join(home, "state.db"))}
	w.cmd.Stderr = os.Stderr
	replies, err := w.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.replies = bufio.NewReader(replies)
	if w.requests, err = w.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	return w, w.cmd.Start()
}

// Call runs a method of SessionDB, or "query" with "sql", and returns the result as JSON.
func (w *Writer) Call(method string, arguments map[string]any) (string, error) {
	if err := json.NewEncoder(w.requests).Encode([]any{method, arguments}); err != nil {
		return "", err
	}
	reply, err := w.replies.ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("%s failed in Hermes: %w", method, err)
	}
	return strings.TrimSpace(reply), nil
}

// Close stops the writer as Hermes stops.
func (w *Writer) Close() error { return errors.Join(w.requests.Close(), w.cmd.Wait()) }
