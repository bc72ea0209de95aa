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
		fallback, meaning := p.explain()
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", p.name, p.jsonType, fallback, meaning)
	}
}

func (p parameter) explain() (fallback, meaning string) {
	if fallback, meaning = p.fallback, p.doc; p.required {
		fallback = "required"
	}
	if len(p.enum) > 0 {
		meaning += ": `" + strings.Join(p.enum, "`, `") + "`"
	}
	if p.maxLength > 0 {
		meaning += fmt.Sprintf(" (at most %d characters)", p.maxLength)
	}
	return fallback, strings.TrimLeft(meaning, ": ")
}

// Help describes a tool for `call`, or returns "" if none has that name. The enabled toolsets settle a shared name.
func Help(name string, enabled []string) string {
	named := slices.DeleteFunc(All(Backends{Toolsets: []Toolset{Messaging, Agent, Board}}), func(tool Tool) bool { return tool.Name != name })
	if len(named) == 0 {
		return ""
	}
	tool := named[max(0, slices.IndexFunc(named, func(tool Tool) bool { return slices.Contains(enabled, string(tool.Toolsets[0])) }))]
	var page strings.Builder
	fmt.Fprintf(&page, "%s\n\nUsage:\n  hermes-mcp call %s", tool.Description, name)
	for _, p := range tool.parameters() {
		if p.required {
			fmt.Fprintf(&page, " %s=…", p.name)
		}
	}
	if page.WriteString("\n"); len(tool.parameters()) > 0 {
		page.WriteString("\nArguments:\n")
	}
	for _, p := range tool.parameters() {
		fallback, meaning := p.explain()
		if p.fallback != "" {
			meaning += " (default " + fallback + ")"
		}
		fmt.Fprintln(&page, strings.TrimRight(fmt.Sprintf("  %-20s %-8s %s", p.name, p.jsonType, strings.TrimSpace(meaning)), " "))
	}
	return page.String()
}
