package sessionstore

import (
	"fmt"
	"testing"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

func TestTextOfARow(t *testing.T) {
	const end = "--- END OF CONTEXT SUMMARY — carry on ---"
	for _, c := range []struct {
		role, content, want string
		summary             bool
	}{
		{RoleUser, "  plain\n", "plain", false},
		{RoleUser, "[Mon 2030-02-04 08:00:01 CET] a\n[Mon 2030-02-04 08:00:02 CET] b", "a\nb", false},
		{RoleAssistant, "[Mon 2030-02-04 08:00:01 CET] quoted", "[Mon 2030-02-04 08:00:01 CET] quoted", false},
		{RoleUser, "photo\n[screenshot]\nnot [screenshot] here", "photo\nnot [screenshot] here", false},
		{RoleUser, "go on\n\n" + taskListStart + "\n- [ ] 1", "go on", false},
		{RoleUser, jsonPrefix + `[{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"data:x"}},"b"]`, "a\nb", false},
		{RoleUser, jsonPrefix + `[{"type":"te`, "", false},
		{RoleAssistant, compactionStart + "] digest\n" + end, "", true},
		{RoleUser, oldSummaryStart + " digest", "", true},
		{RoleUser, compactionStart + "] digest\n" + end + "\n\nmerged", "merged", true},
		{RoleAssistant, priorContextStart + "\nmerged\n" + priorContextEnd + "\ndigest", "merged", true},
	} {
		text, summary := (&row{role: c.role, content: c.content}).text()
		Equal(t, c.content, fmt.Sprint(text, summary), fmt.Sprint(c.want, c.summary))
	}
}

func TestMediaNotes(t *testing.T) {
	for text, want := range map[string][]string{
		"[Image attached at: /c/img_1.jpg]":                                                     {"image /c/img_1.jpg"},
		"[A cat.]\n[To look closer, use vision_analyze with image_url: /c/img_2.png ~]":         {"image /c/img_2.png"},
		"[The user sent a document: 'a b.pdf'. It is saved at: /c/doc_1_a b.pdf. Ask about it]": {"document /c/doc_1_a b.pdf"},
		"[The user sent a text document: 'n.txt'. Shown below, also saved at: /c/n.txt]":        {"document /c/n.txt"},
		"[The user sent a voice message: /c/a.ogg (duration: 0:04)]":                            {"voice /c/a.ogg"},
		"[The user sent a video attachment: 'v.mp4'. It is saved at: /c/v.mp4.]":                {"video /c/v.mp4"},
		"Here: MEDIA:/tmp/my chart.png and **media: ~/b.pdf**.":                                 {" /tmp/my chart.png", " ~/b.pdf"},
		`MEDIA:"/tmp/no extension" MEDIA:C:\out\a.png`:                                          {" /tmp/no extension", ` C:\out\a.png`},
		"Write `MEDIA:/x.png` or\n```\nMEDIA:/y.png\n```":                                       nil,
		"Social media: a curse. [The user sent a thought]":                                      nil,
	} {
		var got []string
		for _, found := range findAttachments(text, text) {
			got = append(got, found.Kind+" "+found.Path)
		}
		Equal(t, text, got, want)
	}
}
