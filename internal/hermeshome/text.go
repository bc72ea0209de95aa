package hermeshome

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// LineAt returns the number of the line that a byte offset of text falls in.
func LineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(max(offset, 0), len(text))], "\n")
}

// ReadText returns a file's text, honouring and removing a byte order mark. Any line ending becomes \n, as it does for Hermes.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	// Streaming spares two copies of a sessions.json of megabytes.
	var text strings.Builder
	if info, err := file.Stat(); err == nil {
		text.Grow(int(info.Size()))
	}
	decoder := transform.NewWriter(&text, unicode.BOMOverride(transform.Nop))
	_, err = io.Copy(decoder, file)
	err = cmp.Or(err, decoder.Close())
	return strings.ReplaceAll(strings.ReplaceAll(text.String(), "\r\n", "\n"), "\r", "\n"), err
}

// ReadOptional is ReadText for a file that need not exist.
func ReadOptional(path string) (string, error) {
	text, err := ReadText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return text, err
}

// IsTypoOf reports whether word is name with a letter in five wrong, or with its letters out of order.
func IsTypoOf(word, name string) bool {
	letters := func(text string) []rune { return slices.Sorted(slices.Values([]rune(text))) }
	return word != name && (levenshtein.ComputeDistance(word, name) <= len(name)/5 || slices.Equal(letters(word), letters(name)))
}
