package tools

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

type record = boardstore.Record

// How many characters of a field are shown in a list of tasks, and elsewhere.
const (
	listedText = 300
	shownText  = 2000
	// shownItems is the most of each of a task's lists that is shown with it.
	shownItems = 100
)

// clipped cuts each long field of r and says so with NAME_length. Long JSON is left out.
func clipped(r record, limit int) record {
	var cuts record
	for name, value := range r {
		var text string
		switch v := value.(type) {
		case string:
			text = v
		case json.RawMessage:
			text = string(v)
		case map[string]any, []any:
			text, _ = Encode(v) // it came from JSON
		}
		kept := sessionstore.Clip(text, limit)
		if len(kept) == len(text) {
			continue
		}
		cuts = cuts.With(record{name: nil, name + "_length": utf8.RuneCountInString(text), "truncated": true})
		if _, isText := value.(string); isText {
			cuts[name] = kept
		}
	}
	if cuts == nil {
		return r
	}
	return r.With(cuts)
}

func allClipped(records []record, limit int) []record {
	cut := make([]record, len(records))
	for i, r := range records {
		cut[i] = clipped(r, limit)
	}
	return cut
}

// recordList is a page of records under the name of their kind.
type recordList struct {
	offsetPage
	Board  string   `json:"board,omitempty"`
	Boards []record `json:"boards,omitzero"`
	Tasks  []record `json:"tasks,omitzero"`
	Runs   []record `json:"runs,omitzero"`
	Events []record `json:"events,omitzero"`
}

func (l *recordList) shrink(ratio float64) bool {
	// Pages of a history go back from its end.
	for _, history := range []*[]record{&l.Runs, &l.Events} {
		if *history != nil {
			slices.Reverse(*history)
			defer func() { slices.Reverse(*history) }()
			return shrinkList(history, &l.offsetPage, ratio)
		}
	}
	return shrinkList(&l.Boards, &l.offsetPage, ratio) || shrinkList(&l.Tasks, &l.offsetPage, ratio)
}

// partOfTask are the arguments that reach whatever a task's first page cut.
type partOfTask struct {
	Field string `arg:"field" doc:"Page through one cut field instead: result, comments, runs.0.summary"`
	fromOffset
}

var fieldPath = regexp.MustCompile(`^\w+(\.\w+)*$`)

// show returns a task with a page of its body, or a page of the field asked for.
func (p partOfTask) show(task record) (shrinker, error) {
	if p.Field == "" {
		view := &taskView{task: task, body: newTextPage(task.Text("body"), p.Offset), items: shownItems, text: shownText}
		return view, nil
	}
	whole, err := Encode(task)
	value := gjson.Get(whole, p.Field)
	if err != nil || !fieldPath.MatchString(p.Field) || !value.Exists() {
		missing := problem.New(problem.InvalidArgument, "The task has no field %.80q", p.Field).WithHint("Choose a candidate; comments.0.body names part of a list.")
		missing.Candidates = slices.Sorted(maps.Keys(task))
		return nil, missing
	}
	return new(newTextPage(value.String(), p.Offset)), nil
}

// taskView is a task with the latest of its history.
type taskView struct {
	task        record
	body        textPage
	items, text int
}

func (v *taskView) MarshalJSON() ([]byte, error) {
	shown, omitted := v.task.With(record{"body": nil}), map[string]int{}
	for name, value := range v.task {
		switch list := value.(type) {
		case []record:
			omitted[name] = max(len(list)-v.items, 0)
			shown[name] = allClipped(list[omitted[name]:], v.text)
		case []string:
			omitted[name] = max(len(list)-10*v.items, 0)
			shown[name] = list[omitted[name]:]
		}
	}
	if shown = clipped(shown, v.text); v.task["body"] != nil {
		shown["body"] = v.body.Content
	}
	if v.body.NextOffset > 0 {
		shown["body_length"], shown["next_offset"], shown["has_more"] = v.body.Length, v.body.NextOffset, true
	}
	if maps.DeleteFunc(omitted, func(_ string, count int) bool { return count == 0 }); len(omitted) > 0 {
		shown["omitted"], shown["has_more"] = omitted, true
	}
	encoded, err := Encode(shown)
	return []byte(encoded), err
}

// shrink leaves the body half of the budget, then gives up old history, then the length of texts.
func (v *taskView) shrink(ratio float64) bool {
	if encoded, _ := Encode(v.body.Content); len(encoded) > MaxResultBytes/2 {
		return v.body.shrink(MaxResultBytes / 2.0 / float64(len(encoded)))
	}
	if v.items > 3 {
		v.items, _ = fewer(v.items, min(ratio, 0.8))
		return true
	}
	v.text /= 2
	return v.text > 0
}
