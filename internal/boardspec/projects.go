package boardspec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// DefaultProjects is the folder of projects unless HERMES_PROJECTS_BASE names another.
const DefaultProjects = "/opt/hermes/projects"

var projectName = regexp.MustCompile(`^\w[\w.-]*$`)

// Projects is a folder with a folder for each project.
type Projects string

type project struct {
	slug    string
	URL     string   `yaml:"repo_url"`
	Board   string   `yaml:"board"`
	Aliases []string `yaml:"repo_aliases"`
	Branch  string   `yaml:"default_branch"`
}

func (p Projects) load(slug string) (project, error) {
	path := filepath.Join(string(p), slug, "factory-project.yaml")
	text, err := "", fs.ErrNotExist
	if p != "" && projectName.MatchString(slug) {
		text, err = hermeshome.ReadText(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return project{}, problem.New(problem.NotFound, "Project %.80q not found", slug).
			WithHint("A project is a factory-project.yaml in a folder under HERMES_PROJECTS_BASE (%s). Or pass board and repo.", p)
	}
	found := project{slug: slug}
	if err == nil {
		err = found.decode(text)
	}
	if err != nil {
		return found, problem.New(hermeshome.CodeBadFile, "%s: %v", path, err).WithHint("Its keys are repo_url, board, default_branch and the list repo_aliases.")
	}
	found.URL, found.Board, found.Branch = strings.TrimSpace(found.URL), cmp.Or(strings.TrimSpace(found.Board), slug), strings.TrimSpace(found.Branch)
	return found, nil
}

// decode allows other programs' keys, but not one so like ours that it must be a typo:
// without its board, a project's tasks would go to another.
func (p *project) decode(text string) error {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 {
		return err
	}
	root, keys := document.Content[0], map[string]*yaml.Node{}
	if root.Kind != yaml.MappingNode {
		return root.Decode(p)
	}
	for pair := range slices.Chunk(root.Content, 2) {
		pair[0].Value = strings.ToLower(pair[0].Value)
		keys[pair[0].Value] = pair[0]
	}
	for _, name := range []string{"repo_url", "board", "repo_aliases", "default_branch"} {
		for pair := range slices.Chunk(root.Content, 2) {
			if key := pair[0]; keys[name] == nil && hermeshome.IsTypoOf(key.Value, name) {
				return fmt.Errorf("line %d: %s should be %s", key.Line, key.Value, name)
			}
		}
	}
	if err := root.Decode(p); err != nil || keys["board"] == nil || strings.TrimSpace(p.Board) == "" {
		return err
	}
	if _, err := boardstore.ParseSlug(p.Board); err != nil {
		return fmt.Errorf("line %d: %s", keys["board"].Line, problem.From(err).Message)
	}
	return nil
}

func (p Projects) byRepo(repo string) (project, error) {
	missing := problem.New(problem.NotFound, "No project matches repo %.200q", repo).WithHint("Add it to a project's repo_aliases, or pass board too.")
	entries, _ := os.ReadDir(string(p)) // without the folder none matches
	for _, entry := range entries {
		found, err := p.load(entry.Name())
		if problem.Is(err, hermeshome.CodeBadFile) && !entry.Type().IsRegular() {
			missing.Hint += " This file could not be read: " + problem.From(err).Message
		}
		if err == nil && slices.ContainsFunc(append(found.Aliases, found.URL), func(url string) bool { return url != "" && repoKey(url) == repoKey(repo) }) {
			return found, nil
		}
	}
	return project{}, missing
}

// repoKey is the same for a repository's HTTPS and SSH addresses.
func repoKey(url string) string {
	url = strings.ToLower(strings.TrimSpace(url))
	for _, prefix := range []string{"http://", "https://", "ssh://", "git@"} {
		url = strings.TrimPrefix(url, prefix)
	}
	if host, path, ok := strings.Cut(url, ":"); ok && !strings.Contains(host, "/") {
		url = host + "/" + path
	}
	return strings.TrimSuffix(strings.TrimSuffix(url, "/"), ".git")
}

func (p Projects) route(board, slug, repo string) (found project, err error) {
	switch {
	case slug != "":
		found, err = p.load(slug)
		// With a board, a project need only be a name.
		if board != "" && repo != "" && projectName.MatchString(slug) && problem.Is(err, problem.NotFound) {
			found, err = project{slug: slug}, nil
		}
	case board == "" && repo != "":
		found, err = p.byRepo(repo)
	case board == "":
		err = problem.New(problem.InvalidArgument, "Missing board: provide board, project, or repo").WithHint("hb_list_boards has the boards.")
	}
	found.Board, found.URL, found.Branch = cmp.Or(board, found.Board), cmp.Or(found.URL, repo), cmp.Or(found.Branch, "main")
	if err == nil && found.URL == "" {
		err = problem.New(problem.InvalidArgument, "Could not determine repo_url for the project").WithHint("Pass repo, or set repo_url in the project's file.")
	}
	return found, err
}
