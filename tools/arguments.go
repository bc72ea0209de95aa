package tools

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// quotedLength is how much of a bad name or value an error repeats.
const quotedLength = 60

// decodeArguments fills the struct into from a JSON object. Models are loose
// with types, so any value with one clear meaning is accepted. Unknown names
// are refused: a misspelt filter must not give a plausible wrong answer.
func decodeArguments(arguments []byte, parameters []parameter, into reflect.Value) error {
	object := gjson.ParseBytes(arguments)
	if object.Type != gjson.Null && !object.IsObject() {
		return problem.New(problem.InvalidArgument, "Arguments must be a JSON object").WithHint("%s", validNames(parameters))
	}
	values := make([]gjson.Result, len(parameters))
	if object.IsObject() {
		for name, value := range object.ForEach {
			i := slices.IndexFunc(parameters, func(p parameter) bool { return p.name == name.Str })
			if i < 0 {
				return problem.New(problem.InvalidArgument, "Unknown argument %q", sessionstore.Clip(name.Str, quotedLength)).
					WithHint("%s", validNames(parameters))
			}
			values[i] = value
		}
	}
	for i, p := range parameters {
		value := values[i]
		if value.Type == gjson.Null || !p.required && value.Type == gjson.String && value.Str == "" {
			if p.required {
				return problem.New(problem.InvalidArgument, "Missing required argument %s", p.name).WithHint("%s", strings.TrimPrefix(p.doc+". "+validNames(parameters), ". "))
			}
			if p.fallback == "" {
				continue
			}
			value = gjson.Result{Type: gjson.String, Str: p.fallback}
		}
		if err := p.set(into.FieldByIndex(p.field), value); err != nil {
			return problem.New(problem.InvalidArgument, "Invalid %s: %s", p.name, sessionstore.Clip(value.Raw, quotedLength)).
				WithHint("It must be %v.", err)
		}
	}
	return nil
}

func validNames(parameters []parameter) string {
	if len(parameters) == 0 {
		return "This tool takes no arguments."
	}
	names := make([]string, len(parameters))
	for i, p := range parameters {
		names[i] = p.name
	}
	return "Valid arguments: " + strings.Join(names, ", ") + "."
}

// set stores value in field. An error completes the sentence "It must be …".
func (p parameter) set(field reflect.Value, value gjson.Result) error {
	if p.jsonType == "array" {
		items, err := p.list(value)
		field.Set(reflect.ValueOf(items))
		return err
	}
	if p.jsonType == "object" {
		if !gjson.Valid(value.String()) || !gjson.Parse(value.String()).IsObject() {
			return errors.New("a JSON object")
		}
		field.SetBytes([]byte(value.String()))
		return nil
	}
	text, err := p.text(value)
	if err != nil {
		return err
	}
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	if custom, ok := reflect.TypeAssert[encoding.TextUnmarshaler](field.Addr()); ok {
		return custom.UnmarshalText([]byte(strings.TrimSpace(text)))
	}
	switch p.jsonType {
	case "integer":
		number, err := parseInteger(strings.TrimSpace(text))
		field.SetInt(min(max(number, p.lowest), p.highest))
		return err
	case "boolean":
		truth, err := strconv.ParseBool(strings.TrimSpace(text))
		if err != nil {
			return errors.New("true or false")
		}
		field.SetBool(truth)
	default:
		field.SetString(text)
	}
	return nil
}

// text spells a scalar digit for digit, since chat ids exceed a float's precision.
func (p parameter) text(value gjson.Result) (string, error) {
	text := value.Raw
	switch value.Type {
	case gjson.String:
		text = value.Str
	case gjson.JSON, gjson.Null:
		return "", errors.New("a single value, not a list or an object")
	}
	if p.maxLength > 0 && len(sessionstore.Clip(text, p.maxLength)) < len(text) {
		return "", fmt.Errorf("at most %d characters long", p.maxLength)
	}
	if p.pattern != nil && !p.pattern.MatchString(text) {
		return "", fmt.Errorf("text that matches %s", p.pattern)
	}
	if len(p.enum) == 0 {
		return text, nil
	}
	for _, allowed := range p.enum {
		if strings.EqualFold(strings.TrimSpace(text), allowed) {
			return allowed, nil
		}
	}
	return "", fmt.Errorf("one of %s", strings.Join(p.enum, ", "))
}

func (p parameter) list(value gjson.Result) ([]string, error) {
	if value.Type == gjson.String && strings.HasPrefix(value.Str, "[") && gjson.Valid(value.Str) {
		value = gjson.Parse(value.Str)
	}
	var items []string
	for _, item := range value.Array() {
		text, err := p.text(item)
		if err != nil {
			return nil, fmt.Errorf("a list of strings, each %w", err)
		}
		items = append(items, text)
	}
	return items, nil
}

// parseInteger accepts 20, 20.0 and 2e1, and saturates rather than overflows.
func parseInteger(text string) (int64, error) {
	if exact, err := strconv.ParseInt(text, 10, 64); err == nil {
		return exact, nil
	}
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || math.IsInf(number, 0) || number != math.Trunc(number):
		return 0, errors.New("a whole number")
	case number >= math.MaxInt64:
		return math.MaxInt64, nil
	case number <= math.MinInt64:
		return math.MinInt64, nil
	}
	return int64(number), nil
}
