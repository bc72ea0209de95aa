package boardspec

import (
	"path/filepath"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Workspaces says which folders a task may name to work in.
type Workspaces struct {
	// Roots admit what lies below them, except hidden folders such as .ssh.
	Roots []string
	// Hermes is Hermes's own folder, which is never admitted.
	Hermes string
}

// Parse reads scratch, worktree, worktree:PATH or dir:PATH.
func (w Workspaces) Parse(text string) (kind, path string, err error) {
	kind, path, hasPath := strings.Cut(strings.TrimSpace(text), ":")
	if !hasPath && (kind == "" || kind == "scratch" || kind == "worktree") {
		return kind, "", nil
	}
	if path = filepath.Clean(hermeshome.ExpandUser(strings.TrimSpace(path))); kind != "dir" && kind != "worktree" || !filepath.IsAbs(path) {
		return "", "", problem.New(problem.InvalidArgument, "Invalid workspace %.200q", text).WithHint("Write scratch, worktree or dir:/absolute/path.")
	}
	if _, inHermes := below(w.Hermes, path); !inHermes {
		for _, root := range w.Roots {
			if rest, ok := below(root, path); ok && !strings.Contains("/"+filepath.ToSlash(rest), "/.") {
				return kind, path, nil
			}
		}
	}
	return "", "", problem.New(problem.Forbidden, "A task may not work in %s", path).
		WithHint("Name a folder, not hidden and not Hermes's own, below one of: %s. --workspace-root adds more.", strings.Join(w.Roots, ", "))
}

func below(root, path string) (string, bool) {
	return hermeshome.Below(resolved(root), resolved(path))
}

// resolved follows the links in as much of path as exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return target
	}
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}
