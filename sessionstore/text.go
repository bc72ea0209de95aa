package sessionstore

import (
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// The markers that Hermes writes into rows.
const (
	jsonPrefix        = "\x00json:"
	priorContextStart = "[PRIOR CONTEXT — for reference only; not a new message]"
	priorContextEnd   = "[END OF PRIOR CONTEXT — COMPACTION SUMMARY BELOW]"
	compactionStart   = "[CONTEXT COMPACTION"
	oldSummaryStart   = "[CONTEXT SUMMARY]:"
	summaryEnd        = "--- END OF CONTEXT SUMMARY"
	taskListStart     = "[Your active task list was preserved across context compression]"
	screenshotLine    = "[screenshot]"
)

// lazyRegexp keeps compilation out of start-up.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var datePrefix = lazyRegexp(`^\[[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?: [^\]\s]+)?\] `)

// parts returns the members of multi-part content, and false for plain text.
func parts(content string) ([]gjson.Result, bool) {
	encoded, ok := strings.CutPrefix(content, jsonPrefix)
	if !ok {
		return nil, false
	}
	return gjson.Parse(encoded).Array(), true
}

// rawText joins the text parts of content.
func rawText(content string) string {
	members, ok := parts(content)
	if !ok {
		return content
	}
	var texts []string
	for _, part := range members {
		if part.Type == gjson.String {
			texts = append(texts, part.Str)
		} else if part.Get("type").Str == "text" {
			texts = append(texts, part.Get("text").Str)
		}
	}
	// The copy lets go of inline images, which can be many megabytes.
	return strings.Clone(strings.Join(texts, "\n"))
}

// text returns what people saw of the row, and whether it carries a
// compaction summary. A summary can be merged with a message, which is then
// the text.
func (r *row) text() (text string, summary bool) {
	text = strings.TrimSpace(rawText(r.content))
	if r.role == RoleUser {
		text = withoutDatePrefixes(text)
	}
	for {
		merged, isSummary := besideSummary(text)
		if !isSummary {
			break
		}
		text, summary = strings.TrimSpace(merged), true
	}
	if r.is(rowHidden) {
		return "", summary
	}
	text, _, _ = strings.Cut(text, taskListStart)
	if strings.Contains(text, screenshotLine) {
		text = mapLines(text, func(line string) string {
			if strings.TrimSpace(line) == screenshotLine {
				return ""
			}
			return line
		})
	}
	return strings.TrimSpace(text), summary
}

func besideSummary(text string) (merged string, isSummary bool) {
	if rest, ok := strings.CutPrefix(text, priorContextStart); ok {
		merged, _, _ = strings.Cut(rest, priorContextEnd)
		return merged, true
	}
	if strings.HasPrefix(text, compactionStart) || strings.HasPrefix(text, oldSummaryStart) {
		_, endLine, _ := strings.Cut(text, summaryEnd)
		_, merged, _ = strings.Cut(endLine, "---")
		return merged, true
	}
	return "", false
}

// withoutDatePrefixes removes the stamps of gateway.message_timestamps, which
// reach a message's copies but not the message.
func withoutDatePrefixes(text string) string {
	if !strings.HasPrefix(text, "[") && !strings.Contains(text, "\n[") {
		return text
	}
	return mapLines(text, func(line string) string {
		for strings.HasPrefix(line, "[") {
			prefix := datePrefix().FindString(line)
			if prefix == "" {
				break
			}
			line = line[len(prefix):]
		}
		return line
	})
}

// mapLines rewrites each line of text, line ending included.
func mapLines(text string, rewrite func(line string) string) string {
	var out strings.Builder
	out.Grow(len(text))
	for line := range strings.Lines(text) {
		out.WriteString(rewrite(line))
	}
	return out.String()
}

// Clip returns the first limit code points of text.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for offset := range text {
		if limit == 0 {
			return text[:offset]
		}
		limit--
	}
	return text
}
