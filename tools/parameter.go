package tools

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// parameter is one argument of a tool, read from a struct field's tags:
//
//	arg:"name" or arg:"name,required"
//	doc:"what it is for"
//	default:"50"      used when the argument is absent or null
//	clamp:"1,200"     integers outside are moved inside
//	max:"200"         longer text is refused
//	pattern:"^\w+$"   other text is refused
//	example:"t_1"
//	enum:"user,bot"   the values allowed, in any letter case
//
// A field is a string, int, int64, bool, []string or json.RawMessage (an object), a pointer that stays nil
// unless given, or a type that implements encoding.TextUnmarshaler. Embedded structs add their fields.
type parameter struct {
	name, doc, fallback string
	required            bool
	enum                []string
	lowest, highest     int64
	pattern             *regexp.Regexp
	example             string
	maxLength           int
	field               []int
	jsonType            string
}

func parametersOf(arguments reflect.Type) (parameters []parameter) {
	for _, field := range reflect.VisibleFields(arguments) {
		tag, ok := field.Tag.Lookup("arg")
		if !ok {
			continue
		}
		p := parameter{
			doc: field.Tag.Get("doc"), fallback: field.Tag.Get("default"), field: field.Index,
			lowest: math.MinInt64, highest: math.MaxInt64, jsonType: jsonTypeOf(field.Type),
		}
		p.name, p.required = strings.CutSuffix(tag, ",required")
		if enum := field.Tag.Get("enum"); enum != "" {
			p.enum = strings.Split(enum, ",")
		}
		if p.example = field.Tag.Get("example"); field.Tag.Get("pattern") != "" {
			p.pattern = regexp.MustCompile(field.Tag.Get("pattern"))
		}
		if length := field.Tag.Get("max"); length != "" {
			p.maxLength = int(mustParseInt(length))
		}
		if lowest, highest, ok := strings.Cut(field.Tag.Get("clamp"), ","); ok {
			p.lowest = mustParseInt(lowest)
			if highest != "" {
				p.highest = mustParseInt(highest)
				// Bounds in the schema would make some clients refuse what we clamp.
				p.doc = strings.TrimSpace(fmt.Sprintf("%s (%d to %d)", p.doc, p.lowest, p.highest))
			}
		}
		parameters = append(parameters, p)
	}
	return parameters
}

func mustParseInt(text string) int64 {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic("tools: bad tag: " + err.Error())
	}
	return value
}

func jsonTypeOf(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return jsonTypeOf(t.Elem())
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()), t.Kind() == reflect.String:
		return "string"
	case t.Kind() == reflect.Int, t.Kind() == reflect.Int64:
		return "integer"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case t == reflect.TypeFor[json.RawMessage]():
		return "object"
	case t == reflect.TypeFor[[]string]():
		return "array"
	}
	panic("tools: unsupported argument type " + t.String())
}

// schema gives each parameter one plain type, which every client accepts.
func (p parameter) schema() *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: p.jsonType, Description: p.doc}
	values := schema
	if p.jsonType == "array" {
		values = &jsonschema.Schema{Type: "string"}
		schema.Items = values
	}
	if p.pattern != nil {
		values.Pattern = p.pattern.String()
	}
	if p.example != "" {
		values.Examples = []any{p.example}
	}
	if p.maxLength > 0 {
		values.MaxLength = &p.maxLength
	}
	for _, value := range p.enum {
		values.Enum = append(values.Enum, value)
	}
	if p.fallback != "" {
		schema.Default = json.RawMessage(p.fallback)
		if p.jsonType == "string" {
			schema.Default = json.RawMessage(strconv.Quote(p.fallback))
		}
	}
	return schema
}
