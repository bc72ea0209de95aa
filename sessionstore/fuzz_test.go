package sessionstore

import (
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

func FuzzRowText(f *testing.F) {
	for _, seed := range []string{
		"[Mon 2030-02-04 08:00:01 CET] a\n[screenshot]", compactionStart + "] digest\n--- END OF CONTEXT SUMMARY ---\nmerged", priorContextStart + "\nm\n" + priorContextEnd,
		jsonPrefix + `[{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"data:x"}}]`, "[Replying to: \"q\"]\n\ntalk\n\n[New message]\nown",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		text, _ := (&row{role: RoleUser, content: content}).text()
		Equal(t, "trimmed", text, strings.TrimSpace(text))
		Equal(t, "own words end the text", strings.HasSuffix(text, OwnWords(text)), true)
		if utf8.ValidString(content) {
			Equal(t, "a cut is valid", utf8.ValidString(Clip(text, len(content)%7)), true)
		}
	})
}

func FuzzMediaNotes(f *testing.F) {
	for _, seed := range []string{
		"[Image attached at: /a/b.png]", `MEDIA:"/a b.png" MEDIA:/c.pdf`, "```\nMEDIA:/x.png\n```", "[The user sent a document: 'x'. It is saved at: /d/x. Ask about it.]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, attachment := range findAttachments("", text) {
			Contains(t, text, attachment.Path)
		}
	})
}

func FuzzSearchTerms(f *testing.F) {
	f.Add(`spare "key ring" 東京`, "The spare key ring is in 東京")
	f.Add("café İ", "CAFE\u0301 i")
	f.Fuzz(func(t *testing.T, query, text string) {
		terms, err := parseTerms(query)
		if err != nil {
			return
		}
		Equal(t, "quotes pair up", strings.Count(terms.ftsQuery(wordIndex)+terms.ftsQuery(trigramIndex), `"`)%2, 0)
		if offset, ok := terms.match(text); ok && utf8.ValidString(text) {
			Equal(t, "the snippet is valid", utf8.ValidString(snippet(text, offset)), true)
		}
	})
}
