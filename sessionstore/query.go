package sessionstore

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The limits of a search query.
const (
	MaxQueryLength = 1000
	MaxQueryTerms  = 32
)

// trigramLength is the shortest text that the trigram index can find.
const trigramLength = 3

// term is a word, or a phrase in double quotes, that a message must contain.
type term struct {
	raw string
	// folded is raw as fold gives it; empty if it has no letter or digit.
	folded string
	// unspaced is true for scripts that put no space between words. The word
	// index holds such text in whole runs, so it cannot find a part.
	unspaced bool
}

type terms []term

func parseTerms(query string) (terms, error) {
	if utf8.RuneCountInString(query) > MaxQueryLength {
		return nil, problem.New(problem.InvalidArgument, "query is longer than %d characters", MaxQueryLength).
			WithHint("Search for a few distinctive words.")
	}
	var parsed terms
	pieces := strings.Split(query, `"`)
	for i, piece := range pieces {
		words := strings.FieldsFunc(piece, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
		if quoted := i%2 == 1 && i < len(pieces)-1; quoted && len(words) > 1 {
			words = []string{strings.Join(words, " ")}
		}
		for _, word := range words {
			folded, _ := fold(word, -1)
			parsed = append(parsed, term{word, strings.TrimSpace(folded), strings.ContainsFunc(word, isUnspaced)})
		}
	}
	if quotes := strings.TrimSpace(query); len(parsed) == 0 && quotes != "" {
		parsed = terms{{raw: quotes}}
	}
	if len(parsed) > MaxQueryTerms {
		return nil, problem.New(problem.InvalidArgument, "query has more than %d words", MaxQueryTerms).
			WithHint("Search for a few distinctive words, or put a phrase in double quotes.")
	}
	return parsed, nil
}

func isUnspaced(r rune) bool {
	return r >= 0xe00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
		unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// fold makes text comparable as the word index does: lower case, without
// Latin accents, and with one space for each run of other characters. It
// stops once the result has limit bytes, if limit is not negative, and
// returns how much of text it used.
func fold(text string, limit int) (folded string, used int) {
	out := make([]byte, 0, len(text))
	for offset, r := range text {
		switch {
		case unicode.IsLetter(r) || unicode.IsNumber(r) || r > 0x36f && r < 0xfe00 && unicode.IsMark(r):
			if len(out) == limit {
				return string(out), offset
			}
			if r >= utf8.RuneSelf && unicode.Is(unicode.Latin, r) {
				if parts := norm.NFD.PropertiesString(text[offset:]).Decomposition(); parts != nil {
					r, _ = utf8.DecodeRune(parts)
				}
			}
			out = utf8.AppendRune(out, unicode.ToLower(r))
		case r >= 0x300 && r <= 0x36f: // a combining accent
		case len(out) > 0 && out[len(out)-1] != ' ':
			out = append(out, ' ')
		}
	}
	return string(out), len(text)
}

// match reports whether text contains every term, and where the first one is.
func (ts terms) match(text string) (offset int, ok bool) {
	for _, t := range ts {
		// Folding is the cost of a scan, and these letters have no other form.
		if first, _ := utf8.DecodeRuneInString(t.folded); isUnspaced(first) && !strings.ContainsRune(text, first) {
			return 0, false
		}
	}
	folded, _ := fold(text, -1)
	for _, t := range slices.Backward(ts) {
		if t.folded == "" {
			offset = strings.Index(text, t.raw)
		} else {
			offset = indexWord(folded, t.folded)
		}
		if offset < 0 {
			return 0, false
		}
	}
	if len(ts) > 0 && ts[0].folded != "" {
		_, offset = fold(text, offset)
	}
	return offset, true
}

// indexWord finds word in folded text, but not inside a longer word.
func indexWord(text, word string) int {
	first, _ := utf8.DecodeRuneInString(word)
	last, _ := utf8.DecodeLastRuneInString(word)
	apart := func(inside, outside rune) bool {
		return outside == ' ' || outside == utf8.RuneError || isUnspaced(inside) || isUnspaced(outside)
	}
	for from := 0; ; {
		found := strings.Index(text[from:], word)
		if found < 0 {
			return -1
		}
		start := from + found
		before, _ := utf8.DecodeLastRuneInString(text[:start])
		after, _ := utf8.DecodeRuneInString(text[start+len(word):])
		if apart(first, before) && apart(last, after) {
			return start
		}
		from = start + 1
	}
}

func (t term) inWordIndex() bool { return t.folded != "" && !t.unspaced }

func (t term) inTrigramIndex() bool { return utf8.RuneCountInString(t.trigramText()) >= trigramLength }

// trigramText is the longest stretch of the term that a match holds verbatim.
func (t term) trigramText() string {
	if t.folded == "" {
		return t.raw
	}
	runs := strings.FieldsFunc(t.raw, func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) })
	return slices.MaxFunc(runs, func(a, b string) int { return utf8.RuneCountInString(a) - utf8.RuneCountInString(b) })
}

// ftsQuery returns an FTS5 query for the terms that the index can find, or
// "" if it can find none. Every term is quoted, so none is syntax.
func (ts terms) ftsQuery(index string) string {
	// Trigrams do not fold accents, so they are asked for no more than the word index cannot find.
	unspacedOnly := slices.ContainsFunc(ts, func(t term) bool { return t.unspaced && t.inTrigramIndex() })
	var clauses []string
	for _, t := range ts {
		switch {
		case index == wordIndex && t.inWordIndex():
			// In a multi-part row, a word that starts a line is indexed with the n of \n.
			clauses = append(clauses, "("+ftsClause(t.raw)+" OR "+ftsClause("n"+t.raw)+")")
		case index == trigramIndex && t.inTrigramIndex() && (t.unspaced || !unspacedOnly):
			clauses = append(clauses, ftsClause(t.trigramText()))
		}
	}
	return strings.Join(clauses, " AND ")
}

// ftsClause also matches text as multi-part rows are indexed: in JSON, with
// \u escapes, which the index cannot fold.
func ftsClause(text string) string {
	lower := strings.ToLower(text)
	first, size := utf8.DecodeRuneInString(lower)
	forms := []string{text}
	for _, form := range []string{text, lower, string(unicode.ToUpper(first)) + lower[size:]} {
		if escaped := asciiEscape(form); escaped != form && !slices.Contains(forms, escaped) {
			forms = append(forms, escaped)
		}
	}
	for i, form := range forms {
		forms[i] = `"` + strings.ReplaceAll(form, `"`, `""`) + `"`
	}
	return "(" + strings.Join(forms, " OR ") + ")"
}

func asciiEscape(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
