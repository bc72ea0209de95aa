// Package boardspec turns specs into kanban tasks: the fence that tells a
// worker about one, and the projects and folders that tasks may name.
package boardspec

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// WorkerView is how many characters of a task's body Hermes shows its worker.
const WorkerView = 8192

// Field is one key of a fence.
type Field struct{ Key, Value string }

// Fence returns the fields that have a value as a block of YAML; "" if none has.
func Fence(fields ...Field) string {
	var lines string
	for _, field := range fields {
		if field.Value != "" {
			lines += field.Key + ": " + scalar(field.Value) + "\n"
		}
	}
	if lines == "" {
		return ""
	}
	return "```hermes-board-spec\n" + lines + "```"
}

// scalar spells text on one line and without a backtick, so that it can neither add a key nor close the fence.
func scalar(text string) string {
	if bare, _ := yaml.Marshal(text); string(bare) == text+"\n" && !strings.Contains(text, "`") && text != "=" {
		return text
	}
	// Go's escapes are all YAML's too.
	return strings.ReplaceAll(strconv.Quote(strings.ToValidUTF8(text, "\ufffd")), "`", `\x60`)
}

// Body puts the fences before the text, where the worker's cut cannot reach them.
func Body(fences, text string) (string, error) {
	if fences = strings.TrimSpace(fences); utf8.RuneCountInString(fences) > WorkerView {
		return "", problem.New(problem.InvalidArgument, "The spec fields take more than the %d characters that a worker is shown", WorkerView).
			WithHint("Shorten them, or point to a file.")
	}
	if fences == "" || text == "" {
		return fences + text, nil
	}
	return fences + "\n\n" + text, nil
}
