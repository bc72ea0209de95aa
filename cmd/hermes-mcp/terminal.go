package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"
)

// screen is where a command's output goes. Its zero value is a pipe or a file, which gets plain text.
type screen struct {
	// width is 0 unless it is a terminal.
	width    int
	coloured bool
}

func screenOf(out io.Writer) (s screen) {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		width, _, _ := term.GetSize(int(file.Fd())) // some terminals do not say
		s.width, s.coloured = cmp.Or(width, 80), os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return s
}

// style is a parameter of the terminal's SGR sequence.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// paint makes text printable, and styles it.
func (s screen) paint(how style, text string) string {
	if text = printable(text); !s.coloured || text == "" {
		return text
	}
	return "\x1b[" + string(how) + "m" + text + "\x1b[0m"
}

// wrap makes text printable, and fits it into the terminal to the right of a margin.
func (s screen) wrap(text string, margin int) string {
	if text = printable(text); s.width < 2*margin {
		return text
	}
	return strings.ReplaceAll(wordwrap.WrapString(text, uint(s.width-margin)), "\n", "\n"+strings.Repeat(" ", margin))
}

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
