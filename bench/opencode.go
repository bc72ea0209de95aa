package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/opencode"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

const executorRounds = 9

// benchOpenCode times the executor over a history in the peer's format, which our first start imports.
func benchOpenCode(ours *contender, stored int) error {
	random, history := rand.New(rand.NewPCG(4, 4)), []opencode.Task{}
	for range stored {
		task := opencode.Draft(opencode.Request{TargetID: "t0", Text: shapes["usual"].prose(random, 200), Directory: "/", TimeoutMS: 1000})
		task.Status, task.Summary = opencode.Succeeded, shapes["usual"].prose(random, 400)
		history = append(history, task)
	}
	mine, theirs := timeExecutor(ours, history), newSamples()
	if *executorPeer != "" {
		theirs = timeExecutor(&contender{argv: strings.Fields(*executorPeer)}, history)
	}
	printTable(fmt.Sprintf("%d stored tasks, ms", stored), "Peer", mine, theirs)
	return errors.Join(mine.err, theirs.err)
}

func timeExecutor(server *contender, history []opencode.Task) *samples {
	timed := newSamples()
	dir, err := os.MkdirTemp("", "bench")
	if !timed.check(err) {
		return timed
	}
	defer os.RemoveAll(dir)
	var targets []args
	for i := range executorRounds + 1 { // the peer's create_task blocks its target
		targets = append(targets, args{"target_id": fmt.Sprint("t", i), "node_id": "n", "hostname": "h", "vm_name": "v", "ip_address": "127.0.0.1", "repo_path": dir, "opencode_ready": true})
	}
	for name, content := range map[string]any{"targets.json": targets, "tasks_state.json": history} {
		text, err := json.Marshal(content)
		timed.check(errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o600)))
	}
	for round := range executorRounds + 1 {
		cmd := server.command(filepath.Join(dir, "home"), server.argv[1:]...)
		for _, setting := range []string{"TOOLSETS=opencode", "EXECUTOR=mock", "OPENCODE_BIN=true", "STATE_DIR=" + dir, "REPO_ROOT=" + dir, "TARGETS_FILE=" + dir + "/targets.json"} {
			cmd.Env = append(cmd.Env, "HERMES_MCP_"+setting)
		}
		started := time.Now()
		client, err := stdioclient.Start(cmd)
		if !timed.check(err) {
			break
		}
		timed.check(client.Call("health", nil).Err())
		ready := time.Since(started)
		created := client.Call("create_task", args{"target_id": fmt.Sprint("t", round), "text": "x", "directory": dir})
		if timed.check(created.Err()); round == 0 {
			timed.addTime("first start, with the import", ready)
		} else {
			timed.addTime("start-up to the answer of health", ready)
			timed.addTime("create_task", created.Took)
		}
		_ = client.Close() // it has answered
	}
	return timed
}
