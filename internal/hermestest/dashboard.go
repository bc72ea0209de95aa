package hermestest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

// NewBoard creates an empty kanban board.
func NewBoard(t testing.TB, root, slug string) sample.Board {
	t.Helper()
	board, err := sample.CreateBoard(root, slug)
	Must(t, err)
	t.Cleanup(func() { Must(t, board.Close()) })
	return board
}

// Dashboard stands in for the way into Hermes's dashboard. Its writes answer as told.
type Dashboard struct {
	*httptest.Server

	mu     sync.Mutex
	token  string
	answer func(body gjson.Result) (status int, reply string)
	writes []string
}

// NewDashboard starts one that says it serves root.
func NewDashboard(t testing.TB, root string) *Dashboard {
	d := &Dashboard{token: "first-token"}
	d.Answer(http.StatusOK, `{"ok": true}`)
	d.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		d.mu.Lock()
		defer d.mu.Unlock()
		switch {
		case r.URL.Path == "/":
			fmt.Fprintf(w, `<script>window.__HERMES_SESSION_TOKEN__=%q;</script>`, d.token)
		case r.Header.Get("Authorization") != "Bearer "+d.token:
			WriteJSON(w, http.StatusUnauthorized, object{"detail": "Unauthorized"})
		case r.Method == http.MethodGet:
			WriteJSON(w, http.StatusOK, object{"boards": []object{{"slug": "default", "db_path": filepath.Join(root, "kanban.db")}}})
		default:
			d.writes = append(d.writes, r.Method+" "+r.URL.RequestURI()+" "+string(body))
			status, reply := d.answer(gjson.ParseBytes(body))
			if status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(status)
			fmt.Fprint(w, reply)
		}
	}))
	t.Cleanup(d.Close)
	return d
}

// Answer sets the reply to the next writes. Status 0 drops the connection.
func (d *Dashboard) Answer(status int, reply string) {
	d.Handle(func(gjson.Result) (int, string) { return status, reply })
}

// Handle sets what the next writes do, one at a time.
func (d *Dashboard) Handle(answer func(body gjson.Result) (status int, reply string)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.answer = answer
}

// Restart changes the token, as a restart does.
func (d *Dashboard) Restart() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.token += "-again"
}

// Writes returns the method, path and body of each write so far.
func (d *Dashboard) Writes() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.writes
}
