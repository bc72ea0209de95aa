// Package hermestest gives tests Hermes homes, and stand-ins for Hermes's programs.
package hermestest

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

// Current is the release that sample.Schema describes.
const Current = "v0.20"

// Releases names each generation of Hermes's store, oldest first.
var Releases = []string{"v0.6", "v0.13", "v0.17", "v0.18", Current, "later"}

// Root returns a path in the repository.
func Root(elem ...string) string {
	_, thisFile, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(thisFile), "..", ".."}, elem...)...)
}

// Shared returns a path among the samples written by real Hermes releases,
// which lie beside the repository. Without them the test is skipped, or fails in CI.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	path := Root(append([]string{"..", "shared"}, elem...)...)
	if _, err := os.Stat(path); err != nil {
		Missing(t, err)
	}
	return path
}

// Missing skips a test that lacks a sample or a program, or fails it in CI.
func Missing(t testing.TB, cause error) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI needs this: %v", cause)
	}
	t.Skip(cause)
}

// ScratchHome returns the path of a home that does not exist yet. It is short
// enough for a Unix socket, which t.TempDir is not.
func ScratchHome(t testing.TB) string {
	t.Helper()
	parent, err := os.MkdirTemp("", "hm")
	Must(t, err)
	t.Cleanup(func() { Must(t, os.RemoveAll(parent)) })
	return filepath.Join(parent, "home")
}

// CopyShared copies a recorded folder to a scratch home, since even reading a store leaves files.
func CopyShared(t testing.TB, elem ...string) string {
	t.Helper()
	dir := ScratchHome(t)
	Must(t, os.CopyFS(dir, os.DirFS(Shared(t, elem...))))
	return dir
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ReadFile returns a file's text.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, err)
	return string(content)
}

// WriteFile writes a file in place, making its folder first.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Migration returns the SQL that turns the store of the release before into this one's.
func Migration(t testing.TB, release string) string {
	t.Helper()
	return ReadFile(t, Root("testdata", "schemas", release+".sql"))
}

// Schema returns the SQL that creates a release's store.
func Schema(t testing.TB, release string) string {
	t.Helper()
	switch at := slices.Index(Releases, release); {
	case release == Current:
		return sample.Schema
	case at > 0:
		return Schema(t, Releases[at-1]) + Migration(t, release)
	}
	return Migration(t, release)
}

// NewHome creates an empty home of a release, whose rows are a second apart from an hour ago on.
// Hermes's stamps fall just before a platform's whole seconds, where the two are hardest to tell apart.
func NewHome(t testing.TB, release string) *sample.Home {
	t.Helper()
	return CreateHome(t, ScratchHome(t), sample.Options{
		Schema: Schema(t, release), Start: time.Now().Add(-time.Hour).Truncate(time.Second).Add(900 * time.Millisecond), Step: time.Second,
	})
}

// CreateHome is sample.Create for a test, which fails if any write did.
func CreateHome(t testing.TB, dir string, options sample.Options) *sample.Home {
	t.Helper()
	home, err := sample.Create(dir, options)
	Must(t, err)
	t.Cleanup(func() { Must(t, home.Close()) })
	return home
}

// Eventually waits for a condition, generously: it guards against a hang, not slowness.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
