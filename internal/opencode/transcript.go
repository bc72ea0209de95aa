package opencode

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/tidwall/gjson"
)

// maxCutStreams is how many answers in a row may break off. OpenCode would ask again without end.
const maxCutStreams = 10

// transcript is what the events of one run have said so far.
type transcript struct {
	session, finishReason         string
	texts                         []string
	failure, toolError, rejection string
	cutStreams                    int
	// unfinished is the start of a line that is still being written.
	unfinished []byte
}

// read takes in the whole lines that have arrived.
func (t *transcript) read(lines *bufio.Reader, progress func(string)) {
	for {
		part, err := lines.ReadBytes('\n')
		if t.unfinished = append(t.unfinished, part...); err != nil {
			return
		}
		t.finish(progress)
	}
}

// finish takes what is left as a line.
func (t *transcript) finish(progress func(string)) {
	event := gjson.ParseBytes(t.unfinished)
	valid := gjson.ValidBytes(t.unfinished)
	if t.unfinished = t.unfinished[:0]; !valid {
		return
	}
	t.session = cmp.Or(t.session, event.Get("sessionID").Str)
	switch part := event.Get("part"); event.Get("type").Str {
	case "step_start":
		t.finishReason, t.toolError = "", ""
		progress("OpenCode began a step")
	case "text":
		if text := strings.TrimSpace(part.Get("text").Str); text != "" {
			t.texts = append(t.texts, text)
		}
		progress("OpenCode wrote an answer")
	case "tool_use":
		tool, state := part.Get("tool").Str, part.Get("state")
		if state.Get("status").Str == "error" {
			t.toolError = fmt.Sprintf("%.60s: %.500s", tool, cmp.Or(state.Get("error.message").Str, state.Get("error").Str))
			// Version 1 ends the run here. Version 2 goes on, to an answer that sounds like success.
			if strings.Contains(t.toolError, "cannot ask the user for permission") {
				t.rejection = t.toolError
			}
		}
		progress(fmt.Sprintf("OpenCode used %.60s (%.20s)", tool, state.Get("status").Str))
	case "step_finish":
		if t.finishReason, t.cutStreams = part.Get("reason").Str, t.cutStreams+1; t.finishReason != "unknown" {
			t.cutStreams = 0
		}
	case "error":
		// The rest of the event holds the provider's headers.
		cause := event.Get("error")
		t.failure = cmp.Or(cause.Get("data.message").Str, cause.Get("message").Str, cause.Get("name").Str, "no cause given")
	}
}

func (t *transcript) answer() string { return strings.Join(t.texts, "\n\n") }

func (t *transcript) runaway() error {
	if t.cutStreams >= maxCutStreams {
		return fmt.Errorf("the model's answer broke off %d times in a row", t.cutStreams)
	}
	return nil
}

// verdict is nil only after exit status 0, no error event, no rejected permission and a last step that stopped of itself.
func (t *transcript) verdict(exit *os.ProcessState, complaint string) error {
	switch {
	case t.failure != "":
		return fmt.Errorf("OpenCode reported an error: %.2000s", plain(t.failure))
	case !exit.Success():
		return fmt.Errorf("OpenCode ended with %v: %s", exit, cmp.Or(complaint, "no cause given"))
	case t.rejection != "":
		return fmt.Errorf("OpenCode was refused a permission: %s", t.rejection)
	case t.finishReason == "stop":
		return nil
	case t.finishReason == "length":
		return errors.New("the model reached its token limit before it finished")
	default:
		return fmt.Errorf("OpenCode stopped before the model finished: %s", cmp.Or(t.toolError, complaint, "its last step ended with "+cmp.Or(t.finishReason, "no reason")))
	}
}
