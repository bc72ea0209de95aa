package tools

import (
	"fmt"
	"slices"
	"strings"
)

// Reference renders tools as the Markdown of docs/tools.md.
func Reference(tools []Tool) string {
	var page strings.Builder
	page.WriteString("# Tools\n\n<!-- Generated from the tool registry by `make generate`. Do not edit. -->\n\n" +
		"[results.md](results.md) describes what the tools return, and the rules that they share.\n")
	for _, set := range toolsets {
		state := "on by default"
		if !set.byDefault {
			state = "off by default"
		}
		fmt.Fprintf(&page, "\n## Toolset `%s` (%s)\n", set.name, state)
		for _, tool := range tools {
			if slices.Index(tool.Toolsets, set.name) == 0 {
				tool.writeReference(&page)
			}
		}
	}
	return page.String()
}

func (t Tool) writeReference(page *strings.Builder) {
	effect := "Read-only."
	if t.Effect.Writes {
		effect = "Writes; `--read-only` removes it."
	}
	fmt.Fprintf(page, "\n### `%s`\n\n%s\n\n%s", t.Name, t.Description, effect)
	if len(t.Toolsets) > 1 {
		page.WriteString(" Also offered with:")
		for _, set := range t.Toolsets[1:] {
			fmt.Fprintf(page, " `%s`", set)
		}
		page.WriteString(".")
	}
	if len(t.parameters()) == 0 {
		page.WriteString(" No arguments.\n")
		return
	}
	page.WriteString("\n\n| Argument | Type | Default | Meaning |\n|---|---|---|---|\n")
	for _, p := range t.parameters() {
		fallback, meaning := p.fallback, p.doc
		if p.required {
			fallback = "required"
		}
		if len(p.enum) > 0 {
			meaning += ": `" + strings.Join(p.enum, "`, `") + "`"
		}
		if p.maxLength > 0 {
			meaning += fmt.Sprintf(" (at most %d characters)", p.maxLength)
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", p.name, p.jsonType, fallback, meaning)
	}
}
