package sessionstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/filestamp"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
)

// jsonFile keeps what was made of a file holding one JSON object. While the
// file is broken, as when half written, the last good value stays.
type jsonFile[T any] struct {
	path string
	// typed is true for a file that a person writes, and may leave blank.
	typed bool
	// faultOf, if set, finds a mistake that does not spoil the rest of the file.
	faultOf func(gjson.Result) (offset int, err error)
	// needed makes a file that goes missing count as broken.
	needed bool

	value T
	// loaded is true if value came from the file; a missing file has none.
	loaded bool
	// err says why the file cannot be read now.
	err error

	stamp   filestamp.Stamp
	current bool
}

// sync rereads the file if it may have changed, and reports whether value was set anew.
func (f *jsonFile[T]) sync(parse func(gjson.Result) T) bool {
	now := time.Now()
	stamp, _ := filestamp.Of(f.path) // the read below names the cause
	if f.current && stamp.Equal(f.stamp) {
		return false
	}
	f.stamp, f.current = stamp, stamp.Reliable(now)

	text, err := hermeshome.ReadText(f.path)
	if err == nil && f.typed && strings.TrimSpace(text) == "" {
		text = "{}"
	}
	if errors.Is(err, fs.ErrNotExist) && (!f.needed || !f.loaded) {
		var none T
		f.value, f.loaded, f.err = none, false, nil
		return true
	}
	if err != nil {
		f.err, f.current = err, false
		return false
	}
	if f.err = checkObject(f.path, text); f.err != nil {
		return false
	}
	f.value, f.loaded = parse(gjson.Parse(text)), true
	if f.faultOf != nil {
		if offset, err := f.faultOf(gjson.Parse(text)); err != nil {
			f.err = fmt.Errorf("%s, line %d: %w", f.path, hermeshome.LineAt(text, offset), err)
		}
	}
	return true
}

func checkObject(path, text string) error {
	if gjson.Valid(text) {
		if gjson.Parse(text).IsObject() {
			return nil
		}
		return fmt.Errorf("%s does not hold a JSON object", path)
	}
	// gjson is the faster judge, but only encoding/json says where the fault is.
	err := json.Unmarshal([]byte(text), new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s, line %d: %w", path, hermeshome.LineAt(text, int(syntax.Offset)-1), err)
	}
	return fmt.Errorf("%s is not valid JSON", path)
}
