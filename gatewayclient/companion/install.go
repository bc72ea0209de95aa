package companion

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/renameio/v2/maybe"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

//go:embed hook/HOOK.yaml hook/handler.py
var hook embed.FS

// The manifest comes last, so that a gateway starting meanwhile loads no half of a hook.
var hookFiles = []string{"handler.py", "HOOK.yaml"}

// Dir returns the folder of the hook in home.
func Dir(home hermeshome.Home) string { return home.Path("hooks", "hermes-mcp") }

// Installed reports whether home has the hook, and whether it is this binary's.
func Installed(home hermeshome.Home) (present, current bool) {
	present, current = true, true
	for _, name := range hookFiles {
		found, err := os.ReadFile(filepath.Join(Dir(home), name))
		present, current = present && err == nil, current && bytes.Equal(found, embedded(name))
	}
	return present, current
}

func embedded(name string) []byte {
	content, _ := hook.ReadFile("hook/" + name) // the compiler saw to it
	return content
}

// Install writes the hook, and reports whether anything changed.
func Install(home hermeshome.Home) (changed bool, err error) {
	if runtime.GOOS == "windows" {
		return false, problem.New("unsupported", "The companion needs Unix sockets, which Python lacks on Windows").
			WithHint("Run Hermes and hermes-mcp under WSL.")
	}
	if err := home.Check(); err != nil {
		return false, err
	}
	if _, current := Installed(home); current {
		return false, nil
	}
	if err := os.MkdirAll(Dir(home), 0o700); err != nil {
		return false, err
	}
	for _, name := range hookFiles {
		if err := maybe.WriteFile(filepath.Join(Dir(home), name), embedded(name), 0o600); err != nil {
			return false, err
		}
	}
	return true, nil
}

// Remove deletes the hook, and reports whether it was there. The socket stays while a gateway has the hook loaded.
func Remove(home hermeshome.Home) (changed bool, err error) {
	_, err = os.Lstat(Dir(home))
	changed = !errors.Is(err, fs.ErrNotExist)
	if _, err := (Client{home}).Hello(context.Background()); errors.Is(err, ErrAbsent) {
		_ = os.Remove(socketPath(home))               // if it is there
		_ = os.Remove(filepath.Dir(socketPath(home))) // unless it holds something else
	}
	return changed, os.RemoveAll(Dir(home))
}
