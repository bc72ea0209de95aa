package tools

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

type echoArguments struct {
	ID    string   `arg:"id,required" doc:"An id"`
	Limit int      `arg:"limit" default:"50" clamp:"1,200" doc:"A limit"`
	Flag  bool     `arg:"flag" doc:"A flag"`
	Role  string   `arg:"role" enum:"user,assistant" doc:"A role"`
	Tags  []string `arg:"tags" doc:"Some tags"`
}

func testRegistry(selection Selection) *Registry {
	tool := func(name string, effect Effect, run func(echoArguments) (any, error)) Tool {
		return define(Tool{Name: name, Toolsets: []Toolset{Messaging}, Effect: effect},
			func(_ context.Context, in echoArguments) (any, error) { return run(in) })
	}
	return NewRegistry([]Tool{
		tool("echo", reads, func(in echoArguments) (any, error) { return fmt.Sprint(in), nil }),
		tool("write", Effect{Writes: true}, func(echoArguments) (any, error) { return "written", nil }),
		tool("panic", reads, func(echoArguments) (any, error) { panic("boom") }),
		tool("fail", reads, func(echoArguments) (any, error) { return nil, errors.New(strings.Repeat("long ", MaxResultBytes)) }),
		tool("flood", reads, func(echoArguments) (any, error) { return strings.Repeat("x", MaxResultBytes), nil }),
	}, selection, slog.New(slog.DiscardHandler))
}

func TestLooseArguments(t *testing.T) {
	registry := testRegistry(Selection{Toolsets: []Toolset{Messaging}})
	for arguments, want := range map[string]string{
		`{"id":"a"}`: "{a 50 false  []}",
		`{"id":1234567890123456789,"limit":" 20"}`:    "{1234567890123456789 20 false  []}",
		`{"id":"a","limit":null,"flag":"","role":""}`: "{a 50 false  []}",
		`{"id":"a","limit":1e30,"flag":"true"}`:       "{a 200 true  []}",
		`{"id":"a","limit":-3.0,"role":"USER"}`:       "{a 1 false user []}",
		`{"id":"a","tags":"x"}`:                       "{a 50 false  [x]}",
		`{"id":"<&>","tags":"[\"x\", 2]"}`:            "{<&> 50 false  [x 2]}",
		`null`:                                        "Missing required argument id",
		`[1]`:                                         "must be a JSON object",
		`{"id":"a","Limit":1}`:                        "Valid arguments: id, limit, flag, role, tags.",
		`{"id":"a","limit":2.5}`:                      "a whole number",
		`{"id":"a","limit":"NaN"}`:                    "a whole number",
		`{"id":{"a":1}}`:                              "a single value",
		`{"id":"a","flag":"maybe"}`:                   "true or false",
		`{"id":"a","role":"tool"}`:                    "one of user, assistant",
		`{"id":"a","tags":[[1]]}`:                     "a list of strings",
	} {
		result, err := registry.Call(t.Context(), "echo", []byte(arguments))
		Must(t, err)
		Contains(t, result.Text, want)
		Equal(t, arguments+" is refused", result.IsError, !strings.HasPrefix(want, "{"))
	}
}

func TestFailuresAreResultsWithinBudget(t *testing.T) {
	registry := testRegistry(Selection{Toolsets: []Toolset{Messaging}})
	for name, code := range map[string]string{"panic": "internal", "fail": "internal", "flood": "result_too_large"} {
		result, err := registry.Call(t.Context(), name, []byte(`{"id":1}`))
		Must(t, err)
		Equal(t, name, gjson.Get(result.Text, "code").Str, code)
		Equal(t, name, result.IsError && len(result.Text) < MaxResultBytes, true)
	}
}

func TestWithheldToolIsNeitherListedNorCallable(t *testing.T) {
	for flag, selection := range map[string]Selection{
		"--read-only": {Toolsets: []Toolset{Messaging}, ReadOnly: true},
		"--toolsets":  {Toolsets: []Toolset{"another"}},
	} {
		registry := testRegistry(selection)
		for _, definition := range registry.Definitions(t.Context()) {
			Equal(t, definition.Name+" is read-only", definition.Annotations.ReadOnlyHint, true)
		}
		_, err := registry.Call(t.Context(), "write", []byte(`{"id":1}`))
		Contains(t, fmt.Sprint(err), "Unknown tool", flag)
	}
}

func TestMoments(t *testing.T) {
	year, month, day := time.Now().Date()
	morning := time.Date(2030, 3, 1, 9, 30, 0, 0, time.Local)
	for text, want := range map[string]time.Time{
		"2030-03-01": morning.Add(-570 * time.Minute), "2030-03-01 09:30": morning, "2030-03-01t09:30:00.000": morning,
		"2030-03-01T09:30:00+02:00": time.Date(2030, 3, 1, 7, 30, 0, 0, time.UTC), "1900000000": time.Unix(1900000000, 0),
		"2H": time.Now().Add(-2 * time.Hour), "1d 12h": time.Now().Add(-36 * time.Hour),
		"Yesterday": time.Date(year, month, day-1, 0, 0, 0, 0, time.Local), "2030-03": morning.Add(-570 * time.Minute),
		"soon": {}, "2030": {}, "3M": {}, "-2h": {}, "2030-13-01": {},
	} {
		var got moment
		err := got.UnmarshalText([]byte(text))
		if (err != nil) != want.IsZero() || got.time.Sub(want).Abs() > 10*time.Minute {
			t.Errorf("%s gave %v, %v; want %v", text, got.time, err, want)
		}
	}
}
