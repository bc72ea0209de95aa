package hermeshome

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// ExpandUser replaces a leading ~, which MCP clients pass on as typed because
// they start no shell. Without a user folder it stays, and names no file.
func ExpandUser(path string) string {
	userHome, err := os.UserHomeDir()
	if err != nil || path != "~" && !strings.HasPrefix(filepath.ToSlash(path), "~/") {
		return path
	}
	return filepath.Join(userHome, path[1:])
}

// Absolute is ExpandUser for a path that must also be absolute.
func Absolute(path string) (string, error) {
	if path = ExpandUser(path); strings.HasPrefix(filepath.ToSlash(path)+"/", "~/") {
		return "", fmt.Errorf("cannot expand %s, since this user has no home folder. Give an absolute path", path)
	}
	return filepath.Abs(path)
}

// Below returns path relative to folder, and whether it lies there. Links are not followed.
func Below(folder, path string) (rest string, ok bool) {
	rest, err := filepath.Rel(folder, path)
	return rest, err == nil && filepath.IsLocal(rest)
}
