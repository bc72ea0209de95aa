package tools

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hermes-mcp/hermes-mcp/internal/access"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

func TestEverySpellingOfANumberMeansTheSame(t *testing.T) {
	random, registry := rand.New(rand.NewPCG(1, 2)), testRegistry(Selection{Toolsets: []Toolset{Messaging}})
	for range 300 {
		n := random.Int64N(1<<random.IntN(50)+1) - 50
		for _, form := range []string{`%d`, `"%d"`, `" %d "`, `%d.0`, `"%d.0"`, `%de0`} {
			result, err := registry.Call(t.Context(), "echo", fmt.Appendf(nil, `{"id":%d,"limit":`+form+`}`, n, n))
			Must(t, err)
			Contains(t, result.Text, fmt.Sprintf("{%d %d ", n, min(max(n, 1), 200)))
		}
	}
}

func TestShrunkPagesMakeTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		items, paged := random.Perm(random.IntN(60)), []int{}
		for page := (offsetPage{HasMore: true}); page.HasMore; {
			var part []int
			if part, page = pageOf(items, page.NextOffset, 1+random.IntN(20)); random.IntN(2) == 0 {
				shrinkList(&part, &page, random.Float64())
			}
			paged = append(paged, part...)
		}
		Equal(t, "items", paged, items)

		var text, read string
		for _, i := range items {
			text += []string{"a", "é", "東", "😀", "\n"}[i%5]
		}
		for offset := 0; ; {
			page := newTextPage(text, offset)
			page.shrink(random.Float64())
			if read, offset = read+page.Content, page.NextOffset; offset == 0 {
				break
			}
		}
		Equal(t, "text", read, text)
	}
}

func TestRandomPoliciesAgainstAModel(t *testing.T) {
	random, all := rand.New(rand.NewPCG(5, 6)), All(Backends{})
	registry := NewRegistry(all, Selection{Toolsets: []Toolset{Messaging, Agent, Board}}, slog.New(slog.DiscardHandler))
	some := func(choices string) []string {
		return slices.DeleteFunc(strings.Fields(choices), func(string) bool { return random.IntN(3) > 0 })
	}
	tokens, err := access.ParseTokens("secret:p")
	Must(t, err)
	request := httptest.NewRequest(http.MethodPost, "http://localhost/mcp", nil)
	request.Header.Set("Authorization", "Bearer secret")
	for range 100 {
		globs, sets, readOnly := some("* hb_* *_list* messages_???? hermes_ask events_wait"), some("messaging agent board"), random.IntN(2) == 0
		text, _ := Encode(map[string]any{"profiles": map[string]any{"p": map[string]any{"tools": globs, "toolsets": sets, "read_only": readOnly}}})
		policy, err := access.LoadPolicy(WriteFile(t, filepath.Join(t.TempDir(), "policy.yaml"), text), ToolsetNames(false))
		Must(t, err)
		caller, err := (&access.Rules{Tokens: tokens, Policy: policy}).Admit(request)
		Must(t, err)
		if len(sets) == 0 {
			sets = []string{"board"}
		}
		for _, tool := range all {
			want := slices.ContainsFunc(tool.Toolsets, func(set Toolset) bool { return slices.Contains(sets, string(set)) }) && (!readOnly || !tool.Effect.Writes) &&
				slices.ContainsFunc(globs, func(glob string) bool { matched, _ := path.Match(glob, tool.Name); return matched })
			_, err := registry.lookup(access.With(t.Context(), caller), tool.Name)
			Equal(t, tool.Name+" under "+text, err == nil, want)
		}
	}
}
