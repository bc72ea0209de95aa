package opencode

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Target is a repository that tasks can be given to.
type Target struct {
	ID                 string  `json:"target_id"`
	NodeID             string  `json:"node_id"`
	Hostname           string  `json:"hostname"`
	VMName             string  `json:"vm_name"`
	IPAddress          string  `json:"ip_address"`
	Role               string  `json:"role"`
	RepoPath           string  `json:"repo_path"`
	OpenCodeReady      bool    `json:"opencode_ready"`
	GitReady           bool    `json:"git_ready"`
	PushAllowed        bool    `json:"push_allowed"`
	PullAllowed        bool    `json:"pull_allowed"`
	RuntimeTestAllowed bool    `json:"runtime_test_allowed"`
	BaseURL            *string `json:"opencode_base_url"`
	AuthTokenEnv       *string `json:"opencode_auth_token_env"`
	State              string  `json:"state"`
	LastError          *string `json:"last_error"`
	UpdatedAt          string  `json:"updated_at"`
}

func (t Target) prefix() string { return "oc@" + t.VMName + "@" + t.IPAddress + ":" }

// readTargets is called for each use, so that the file alone says which targets exist.
func readTargets(path string) (targets []Target, err error) {
	const hint = "The targets file is a JSON array of targets; deploy/targets.json is a sample. --targets-file names it."
	text, err := hermeshome.ReadText(path)
	if err != nil {
		return nil, problem.New(problem.NotConfigured, "Cannot read the targets: %v", err).WithHint(hint)
	}
	bad := func(offset int64, cause error) error {
		return problem.New(hermeshome.CodeBadFile, "%s, line %d: %v", path, hermeshome.LineAt(text, int(offset)), cause).WithHint(hint)
	}
	var entries []json.RawMessage
	err = json.Unmarshal([]byte(text), &entries)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, bad(syntax.Offset-1, err)
	}
	if len(entries) == 0 {
		return nil, bad(0, errors.New("it is no array of targets, or lists no target"))
	}
	offset := 0
	for _, entry := range entries {
		offset += strings.Index(text[offset:], string(entry))
		target, at, err := parseTarget(string(entry))
		if err == nil && slices.ContainsFunc(targets, func(other Target) bool { return other.ID == target.ID }) {
			err = fmt.Errorf("target_id %q is used twice", target.ID)
		}
		if err != nil {
			return nil, bad(int64(offset+at), err)
		}
		targets, offset = append(targets, target), offset+len(entry)
	}
	return targets, nil
}

// parseTarget decodes key by key, so that at is the offset of the one at fault.
func parseTarget(entry string) (target Target, at int, err error) {
	if !gjson.Parse(entry).IsObject() {
		return target, 0, errors.New("a target must be a JSON object")
	}
	offsets := map[string]int{}
	for key, value := range gjson.Parse(entry).ForEach {
		name := strings.ToLower(strings.TrimSpace(key.Str))
		decoder := json.NewDecoder(strings.NewReader(fmt.Sprintf("{%q:%s}", name, value.Raw)))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&target)
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			err = fmt.Errorf("%s must be a JSON %s, not a %s", name, mistyped.Type.Kind(), mistyped.Value)
		}
		if _, seen := offsets[name]; seen {
			err = fmt.Errorf("%s is given twice", name)
		}
		if offsets[name] = key.Index; err != nil {
			return target, key.Index, err
		}
	}
	if err = target.complete(); err != nil {
		name, _, _ := strings.Cut(err.Error(), " ")
		at = offsets[name]
	}
	return target, at, err
}

// complete checks a target as it was typed, and fills in its defaults. An error starts with the key at fault.
func (t *Target) complete() error {
	names := strings.Fields("target_id node_id hostname vm_name ip_address repo_path")
	for i, field := range []*string{&t.ID, &t.NodeID, &t.Hostname, &t.VMName, &t.IPAddress, &t.RepoPath} {
		if *field = strings.TrimSpace(*field); *field == "" {
			return fmt.Errorf("%s is required", names[i])
		}
	}
	if t.RepoPath = hermeshome.ExpandUser(t.RepoPath); !filepath.IsAbs(t.RepoPath) {
		return errors.New("repo_path must be absolute")
	}
	t.RepoPath = filepath.Clean(t.RepoPath)
	return cmp.Or(oneOf("role", &t.Role, "coding-node", "runtime-node", "mixed-node"), oneOf("state", &t.State, "idle", "busy", "degraded", "offline"))
}

// oneOf holds value to choices, of which the first is the default.
func oneOf(name string, value *string, choices ...string) error {
	if *value = cmp.Or(strings.ToLower(strings.TrimSpace(*value)), choices[0]); !slices.Contains(choices, *value) {
		return fmt.Errorf("%s is %q, not one of %s", name, *value, strings.Join(choices, ", "))
	}
	return nil
}

// admit returns the real paths of the repository and of a folder in it, if the target takes tasks there.
func (t Target) admit(directory string) (repo, inside string, err error) {
	if !t.OpenCodeReady || t.State == "offline" || t.State == "busy" {
		return "", "", problem.New("target_unavailable", "target %s is not OpenCode-ready for MCP execution (opencode_ready: %t, state: %s)", t.ID, t.OpenCodeReady, t.State).
			WithHint("Choose another with list_targets, or change the targets file.")
	}
	if repo, err = filepath.EvalSymlinks(t.RepoPath); err != nil {
		return "", "", problem.New(problem.NotConfigured, "The repo_path of %s cannot be used: %v", t.ID, err).WithHint("Tasks run on the server's own machine. Correct the targets file.")
	}
	if directory = hermeshome.ExpandUser(directory); !filepath.IsAbs(directory) {
		directory = filepath.Join(repo, directory)
	}
	inside, err = filepath.EvalSymlinks(directory)
	if info, statErr := os.Stat(inside); err != nil || statErr != nil || !info.IsDir() || !within(repo, inside) {
		return "", "", problem.New(problem.InvalidArgument, "directory %.300q is not a folder inside the repo_path of %s", directory, t.ID).
			WithHint("Give %s or a folder below it.", t.RepoPath)
	}
	return repo, inside, nil
}

func within(folder, path string) bool {
	_, ok := hermeshome.Below(folder, path)
	return ok
}
