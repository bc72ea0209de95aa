package main

import (
	"fmt"
	"strings"
	"unicode"
)

// steersTerminal reports whether r can move the cursor, start an escape
// sequence or reorder the text around it.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

// printable keeps other people's text to one inert line.
func printable(text string) string {
	return printableJSON(strings.NewReplacer("\r\n", " ↵ ", "\n", " ↵ ", "\t", " ").Replace(strings.TrimSpace(text)))
}

// printableJSON escapes what JSON leaves raw but a terminal obeys. The result
// decodes to the same value.
func printableJSON(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		if steersTerminal(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
