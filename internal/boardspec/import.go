package boardspec

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// shortCommit is the fewest digits that name a commit. Keys hold just these,
// so that its long and short forms make one task.
const shortCommit = 7

var (
	commitForm = regexp.MustCompile(`^[0-9a-fA-F]+$`)
	// credentials are kept out of tasks, which many can read.
	credentials = regexp.MustCompile(`(?i)^(https?://)[^/]*@`)
	// providers gives the folder under a provider's root that holds its specs.
	providers = map[string]string{"openspec": "changes/", "speckit": "specs/"}
)

// Import asks for a task that carries out a spec. No spec file is read.
type Import struct {
	Ref, Commit          string
	Board, Project, Repo string
	Branch, BasePath     string
	AllowedPaths         []string
}

// Planned is the task for an Import. Its idempotency key is Key followed by Commit.
type Planned struct {
	Board, Title, Path, Fence, Key, Commit string
}

// Plan routes an Import to its board and writes its task.
func (p Projects) Plan(in Import) (Planned, error) {
	const longCommit = 40
	provider, name, _ := strings.Cut(in.Ref, ":")
	name = strings.TrimRight(name, "/")
	in.Ref = provider + ":" + name
	root := cmp.Or(in.BasePath, provider)
	switch {
	case providers[provider] == "":
		return Planned{}, problem.New(problem.InvalidArgument, "No spec provider registered for prefix %.80q (spec_ref: %.200q)", provider, in.Ref).
			WithHint("Write openspec:NAME or speckit:NAME.")
	case len(in.Commit) < shortCommit || len(in.Commit) > longCommit || !commitForm.MatchString(in.Commit):
		return Planned{}, problem.New(problem.InvalidArgument, "Invalid base_commit %.80q", in.Commit).WithHint("Give 7 to 40 hex digits, as `git rev-parse HEAD` prints.")
	}
	for _, path := range append([]string{name, root}, in.AllowedPaths...) {
		if !withinRepo(path) {
			return Planned{}, problem.New(problem.InvalidArgument, "%.200q is not a path inside the repository", path).
				WithHint("A spec's name, spec_base_path and allowed_paths are relative, not empty, and hold no .., backtick or line break.")
		}
	}
	project, err := p.route(in.Board, in.Project, in.Repo)
	if err != nil {
		return Planned{}, err
	}
	path := strings.TrimSuffix(root, "/") + "/" + providers[provider] + name + "/"
	fence := Fence(
		Field{"spec_provider", provider}, Field{"spec_ref", in.Ref},
		Field{"spec_path", path},
		Field{"repo_url", credentials.ReplaceAllString(project.URL, "$1")}, Field{"base_branch", cmp.Or(in.Branch, project.Branch)}, Field{"base_commit", in.Commit},
	)
	if len(in.AllowedPaths) > 0 {
		fence += "\nallowed_paths: " + strings.Join(in.AllowedPaths, ", ")
	}
	return Planned{
		Board: project.Board, Title: "[spec] " + name, Path: path, Fence: fence,
		Key: cmp.Or(project.slug, strings.ToLower(project.Board)) + ":" + in.Ref + ":", Commit: strings.ToLower(in.Commit[:shortCommit]),
	}, nil
}

// Conflict reports a task that the key had made for a spec at another path.
func (p Planned) Conflict(id, body string) error {
	if !strings.Contains(body, "\nspec_path: ") || strings.Contains(body, p.Path) {
		return nil
	}
	return problem.New(problem.IdempotencyConflict, "Task %s has this project, spec_ref and commit, with another spec_base_path", id).
		WithHint("Nothing was created. Archive that task, or pass board, repo and another name as project.")
}

func withinRepo(path string) bool {
	segments := strings.Split(strings.ReplaceAll(path, `\`, "/"), "/")
	return strings.TrimSpace(segments[0]) != "" && segments[0] != "~" && !slices.Contains(segments, "..") &&
		!strings.ContainsFunc(path, func(r rune) bool { return r == '`' || !unicode.IsGraphic(r) })
}
