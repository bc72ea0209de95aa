package access

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"regexp"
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
	if blank := regexp.MustCompile(`(?m)^[^#\n]*\bread_only:[ \t]*([,}#]|\r?$)`).FindStringIndex(text); blank != nil {
		err = fmt.Errorf("line %d: read_only has no value", hermeshome.LineAt(text, blank[0]))
	}
	policy := Policy{}
	for _, name := range slices.Sorted(maps.Keys(file.Profiles)) {
		grant := file.Profiles[name]
		grant.Tools, grant.Toolsets = normalised(grant.Tools), normalised(grant.Toolsets)
		for _, glob := range grant.Toolsets {
			if !slices.ContainsFunc(toolsets, func(set string) bool { return matchesAny([]string{glob}, set) }) {
				err = fmt.Errorf("line %d: profile %s names the unknown toolset %q", hermeshome.LineOf(text, glob), name, glob)
			}
		}
		if _, repeated := policy[normal(name)]; repeated {
			err = fmt.Errorf("line %d: profile %s is defined twice", hermeshome.LineOf(text, name+":"), name)
		}
		policy[normal(name)] = grant
	}
	if err == nil && len(policy) == 0 {
		err = errors.New("it has no profiles")
	}
	if err != nil {
		return nil, problem.New(hermeshome.CodeBadFile, "%s: %v", path, err).
			WithHint(`Write profiles: {NAME: {tools: ["GLOB"], toolsets: [NAME], read_only: false}}. The toolsets are %s.`, strings.Join(toolsets, ", "))
	}
	return policy, nil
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
