package hermeshome

import (
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-envparse"
	"go.yaml.in/yaml/v4"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// CodeBadFile is the problem code for a settings file that cannot be understood.
const CodeBadFile = "invalid_file"

// ParseEnv reads the text of the dotenv file at path. Errors quote no value.
func ParseEnv(path, text string) (map[string]string, error) {
	values, err := envparse.Parse(strings.NewReader(text))
	if err != nil {
		return nil, problem.New(CodeBadFile, "%s: %v", path, err).WithHint("Write each line as NAME=value, and close every quote.")
	}
	return values, nil
}

// Env returns the variables of the home's .env that start with prefix. The
// rest are Hermes's secrets, and neither read nor judged.
func (h Home) Env(prefix string) (map[string]string, error) {
	text, err := ReadOptional(h.Path(".env"))
	if err != nil {
		return nil, err
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if !strings.HasPrefix(strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), "export ")), prefix) {
			lines[i] = ""
		}
	}
	return ParseEnv(h.Path(".env"), strings.Join(lines, "\n"))
}

// Config decodes the home's config.yaml, if it has one, into settings.
func (h Home) Config(settings any) error {
	text, err := ReadOptional(h.Path("config.yaml"))
	if err != nil {
		return err
	}
	// Hermes lets a repeated key override the first.
	if err := yaml.Load([]byte(text), settings, yaml.WithUniqueKeys(false)); err != nil && strings.TrimSpace(text) != "" {
		return problem.New(CodeBadFile, "%s: %v", h.Path("config.yaml"), err).WithHint("Correct it; `hermes config check` can help.")
	}
	return nil
}

// Profiles returns the homes of every profile of the installation, the default first.
func (h Home) Profiles() []Home {
	homes := []Home{{Root: h.Root, Profile: DefaultProfile, Dir: h.Root}}
	entries, _ := os.ReadDir(homes[0].Path("profiles")) // most installations have none
	for _, entry := range entries {
		if home, err := h.WithProfile(entry.Name()); err == nil && home.Check() == nil && !slices.Contains(homes, home) {
			homes = append(homes, home)
		}
	}
	return homes
}
