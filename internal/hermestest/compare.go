package hermestest

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite snapshots and generated docs")

// Equal fails the test if got and want differ. An empty slice equals nil.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) && fmt.Sprint(got, want) != "[] []" {
		t.Errorf("%s:\n got %.3000s\nwant %.3000s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// Contains fails the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.3000s", part, text)
		}
	}
}

// Lacks fails the test if text holds any part.
func Lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q must not be in %.3000s", part, text)
		}
	}
}

// Snapshot compares text with a file of the repository, or writes the file under -update.
func Snapshot(t testing.TB, text string, elem ...string) {
	t.Helper()
	path := Root(elem...)
	if *update {
		WriteFile(t, path, text)
	}
	if kept, _ := os.ReadFile(path); string(kept) != text {
		t.Errorf("%s is stale. Run `make generate` and review the change.", strings.Join(elem, "/"))
	}
}
