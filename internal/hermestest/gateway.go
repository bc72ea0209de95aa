package hermestest

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/companion"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
)

// Gateway is the real companion in a Python process that stands in for Hermes.
type Gateway struct {
	t        testing.TB
	cmd      *exec.Cmd
	commands io.Writer
	replies  *bufio.Reader
}

// StartGateway installs the companion in home and runs it. The flavour is "" for
// Hermes 0.20, "request_id" for later releases, or "bare" for one without an approval queue.
func StartGateway(t testing.TB, home, flavour string) *Gateway {
	t.Helper()
	python, err := exec.LookPath("python3")
	if err != nil {
		Missing(t, err)
	}
	_, err = companion.Install(hermeshome.Home{Dir: home})
	Must(t, err)
	g := &Gateway{t: t, cmd: exec.Command(python, "-I", Root("internal", "hermestest", "gateway.py"), home, flavour)}
	g.cmd.Stderr = os.Stderr
	g.commands, err = g.cmd.StdinPipe()
	Must(t, err)
	replies, err := g.cmd.StdoutPipe()
	Must(t, err)
	g.replies = bufio.NewReader(replies)
	Must(t, g.cmd.Start())
	t.Cleanup(g.Kill)
	g.Do(nil)
	return g
}

// Do runs a command of gateway.py, or none, and returns what has been sent and answered so far.
func (g *Gateway) Do(command map[string]any) gjson.Result {
	g.t.Helper()
	if command == nil {
		command = map[string]any{}
	}
	Must(g.t, json.NewEncoder(g.commands).Encode(command))
	reply, err := g.replies.ReadString('\n')
	Must(g.t, err)
	return gjson.Parse(reply)
}

// Kill ends the process, leaving its socket file behind as Hermes does.
func (g *Gateway) Kill() {
	_ = g.cmd.Process.Kill() // it may have ended already
	_ = g.cmd.Wait()
}
