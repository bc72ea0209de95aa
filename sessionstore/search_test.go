package sessionstore

import (
	"strings"
	"testing"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

func dropIndexes(home *sample.Home) {
	var statements []string
	home.Select(&statements, `SELECT 'DROP ' || type || ' ' || name FROM sqlite_schema
		WHERE type = 'trigger' OR sql LIKE 'CREATE VIRTUAL%' ORDER BY type DESC`)
	home.Migrate(strings.Join(statements, ";"))
}

// Whatever index a release has, or none, the answers are the same.
func TestSearchTakesPlainWords(t *testing.T) {
	const (
		cafe    = "Meet at the Café Müller, near the e-bike shop"
		syntax  = `what? a"b NEAR(x) col:umn 100% ^caret*`
		kyoto   = "来週は京都へ行く"
		inParts = "first line\nПривет from a part"
	)
	for _, release := range append([]string{"no index"}, Releases...) {
		home := NewHome(t, strings.Replace(release, "no index", Current, 1))
		if release == "no index" {
			dropIndexes(home)
		}
		chat := home.Chat(ada)
		chat.Turn(cafe, syntax)
		chat.Turn(kyoto, "🌱")
		chat.Say("tool", "café in tool output")
		home.Unrouted("cli", "").Say("user", "café at the terminal")
		want := map[string][]string{
			"cafe MULLER": {cafe}, "e-bike": {cafe}, `"the e-bike shop"`: {cafe}, `"shop bike"`: nil, "caf": nil, "café zebra": nil,
			"what?": {syntax}, `a"b`: {syntax}, "NEAR(x)": {syntax}, "col:umn": {syntax}, "^caret*": {syntax}, "%": {syntax},
			"AND": nil, "'; DROP TABLE messages; --": nil, "_": nil, "\x00zebra": nil,
			"京": {kyoto}, "京都": {kyoto}, "京都へ": {kyoto}, "東京": nil, "🌱": {"🌱"},
		}
		if release != "v0.6" {
			chat.Say("user", jsonPrefix+`[{"type":"text","text":"first line\n\u041f\u0440\u0438\u0432\u0435\u0442 from a part"}]`)
			want["привет"], want["part"], want["type"] = []string{inParts}, []string{inParts}, nil
		}
		store := open(t, home)
		for query, texts := range want {
			found, err := store.Search(t.Context(), SearchQuery{Text: query, Limit: 10})
			Must(t, err)
			Equal(t, release+" "+query, textsOf(found.Messages), texts)
		}
	}
}

func TestSearchFindsWordsThatTouchOtherScripts(t *testing.T) {
	home := NewHome(t, Current)
	chat := home.Chat(ada)
	var want []string
	for i := range 40 {
		text := []string{"zebra🥳 party", "🤔Zebra", "我用zebra打印", "plain zebra", "zébra 京都へ行く"}[i%5]
		chat.Turn(text, "zebras are another word")
		want = append([]string{text}, want...)
	}
	chat.Say("user", jsonPrefix+`[{"type":"text","text":"hello\nzebra line"}]`)
	want = append([]string{"hello\nzebra line"}, want...)
	store := open(t, home)
	var got []string
	for query := (SearchQuery{Text: "zebra", Limit: 3, Before: 1000}); query.Before > 0; {
		found, err := store.Search(t.Context(), query)
		Must(t, err)
		got, query.Before = append(got, textsOf(found.Messages)...), found.NextBefore
	}
	Equal(t, "matches", got, want)
	mixed, err := store.Search(t.Context(), SearchQuery{Text: "zebra 京都へ", Limit: 50})
	Must(t, err)
	Equal(t, "beside CJK", len(mixed.Messages), 8)
}

func TestScanSaysWhereItStopped(t *testing.T) {
	home := NewHome(t, Current)
	dropIndexes(home)
	chat := home.Chat(ada)
	chat.Say("user", "needle")
	chat.Reset()
	home.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
		INSERT INTO messages (session_id, role, content, timestamp) SELECT ?, 'user', 'hay', i FROM n`, MaxSearchRows+5000, chat.SessionID)
	store := open(t, home)
	first, err := store.Search(t.Context(), SearchQuery{Text: "needle", Limit: 1})
	Must(t, err)
	Equal(t, "stopped with nothing", first.Stopped && len(first.Messages) == 0, true)
	rest, err := store.Search(t.Context(), SearchQuery{Text: "needle", Limit: 1, Before: first.NextBefore})
	Must(t, err)
	Equal(t, "continued", textsOf(rest.Messages), []string{"needle"})
}

func TestSnippetShowsTheMatch(t *testing.T) {
	home := NewHome(t, Current)
	home.Chat(ada).Say("user", strings.Repeat("Über, ", 500)+"needle"+strings.Repeat(" straw", 500))
	found, err := open(t, home).Search(t.Context(), SearchQuery{Text: "needle", Limit: 1})
	Must(t, err)
	Contains(t, found.Messages[0].Text, "Über, needle straw", "…")
}

func TestQueryLimits(t *testing.T) {
	for query, refused := range map[string]bool{
		strings.Repeat("é", MaxQueryLength): false, strings.Repeat("é", MaxQueryLength+1): true,
		strings.Repeat("a ", MaxQueryTerms): false, strings.Repeat("a ", MaxQueryTerms+1): true,
	} {
		_, err := parseTerms(query)
		Equal(t, "refused", problem.Is(err, problem.InvalidArgument), refused)
	}
}
