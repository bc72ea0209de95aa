package access

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

//go:embed policy.yaml
var builtInPolicy string

// Policy gives each profile its Grant. Any other profile is denied everything.
type Policy map[string]Grant

// LoadPolicy reads a policy file, or the built-in policy for "". toolsets are the names that it may use.
func LoadPolicy(path string, toolsets []string) (Policy, error) {
	text, err := builtInPolicy, error(nil)
	if path != "" {
		if text, err = hermeshome.ReadText(path); err != nil {
			return nil, problem.New(hermeshome.CodeBadFile, "Cannot read the policy: %v", err).WithHint("Check --policy-file or BOARD_MCP_POLICY.")
		}
	}
	var file struct {
		Profiles map[string]Grant `yaml:"profiles"`
	}
	err = yaml.Load([]byte(text), &file, yaml.WithKnownFields(), yaml.WithUniqueKeys())
	if err == nil {
		err = checkProfiles(text, toolsets)
	}
	policy := Policy{}
	for name, grant := range file.Profiles {
		grant.Tools, grant.Toolsets = normalised(grant.Tools), normalised(grant.Toolsets)
		policy[normal(name)] = grant
	}
	if err == nil && len(policy) == 0 {
		err = errors.New("it has no profiles")
	}
	if err != nil {
		return nil, problem.New(hermeshome.CodeBadFile, "%s: %s", path, strings.ReplaceAll(err.Error(), "type access.Grant", "a profile")).
			WithHint(`Write profiles: {NAME: {tools: ["GLOB"], toolsets: [NAME], read_only: false}}. The toolsets are %s.`, strings.Join(toolsets, ", "))
	}
	return policy, nil
}

// checkProfiles finds the mistakes that decode without an error.
func checkProfiles(text string, toolsets []string) error {
	var file struct {
		Profiles map[string]struct {
			Toolsets []yaml.Node
			ReadOnly yaml.Node `yaml:"read_only"`
		}
	}
	var names struct{ Profiles yaml.Node }
	if err := cmp.Or(yaml.Load([]byte(text), &file), yaml.Load([]byte(text), &names)); err != nil {
		return err
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(names.Profiles.Content, 2) {
		name, grant := pair[0], file.Profiles[pair[0].Value]
		if seen[normal(name.Value)] {
			return fmt.Errorf("line %d: profile %s is defined twice", name.Line, name.Value)
		}
		if seen[normal(name.Value)] = true; grant.ReadOnly.Line > 0 && grant.ReadOnly.ShortTag() == "!!null" {
			return fmt.Errorf("line %d: read_only has no value", grant.ReadOnly.Line)
		}
		for _, node := range grant.Toolsets {
			glob := normal(cmp.Or(node.Alias, &node).Value)
			if !slices.ContainsFunc(toolsets, func(set string) bool { return matchesAny([]string{glob}, set) }) {
				return fmt.Errorf("line %d: profile %s names the unknown toolset %q", node.Line, name.Value, glob)
			}
		}
	}
	return nil
}

func normal(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func normalised(names []string) (normals []string) {
	for _, name := range names {
		normals = append(normals, normal(name))
	}
	return normals
}

// IdleGlobs describes each glob that can match none of the tools, which are given by toolset.
func (p Policy) IdleGlobs(tools map[string][]string) (idle []string) {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		var reached []string
		for toolset, names := range tools {
			if (Caller{grant: new(p[name])}).Reaches(toolset) {
				reached = append(reached, names...)
			}
		}
		for _, glob := range p[name].Tools {
			if !slices.ContainsFunc(reached, func(tool string) bool { return matchesAny([]string{glob}, tool) }) {
				idle = append(idle, name+": "+glob)
			}
		}
	}
	return idle
}
