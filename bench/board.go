package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/apiclient"
	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

const (
	boardRounds = 7
	boardWrites = 60
	boardToken  = "an-invented-dashboard-token"
)

func buildBoard(home string, tasks int) (ids []string, err error) {
	board, err := sample.CreateBoard(home, "default")
	if err != nil {
		return nil, err
	}
	random, s := rand.New(rand.NewPCG(3, 3)), shapes["usual"]
	board.Transaction(func() {
		for i := range tasks {
			id := board.Add(s.prose(random, 40), args{"body": s.prose(random, 800), "assignee": fmt.Sprint("worker", i%7), "priority": random.IntN(4), "created_at": 1_800_000_000 + i})
			if ids = append(ids, id); i%3 > 0 {
				board.Comment(id, s.prose(random, 200))
				board.Complete(id, s.prose(random, 300))
			}
		}
	})
	return ids, board.Close()
}

// benchBoard times reads beside the dashboard and the CLI, and a write beside the request that it makes.
func benchBoard(ours *contender, tasks int) error {
	parent, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(parent)
	home := filepath.Join(parent, "home")
	ids, err := buildBoard(home, tasks)
	if err = errors.Join(err, os.WriteFile(filepath.Join(home, ".env"), []byte("HERMES_DASHBOARD_SESSION_TOKEN="+boardToken), 0o600)); err != nil {
		return err
	}
	dashboard, url, err := realhermes.StartDashboard(home)
	if err != nil {
		return err
	}
	defer dashboard.Kill()
	cmd := ours.command(home, ours.argv[1:]...)
	cmd.Env = append(cmd.Env, "HERMES_KANBAN_API_URL="+url)
	client, err := stdioclient.Start(cmd)
	if err != nil {
		return err
	}
	defer client.Close()

	mine, rest, cli := newSamples(), newSamples(), newSamples()
	timeOurs := func(row, tool string, arguments args) {
		reply := client.Call(tool, arguments)
		mine.check(reply.Err())
		mine.addTime(row, reply.Took)
	}
	timeREST := func(row, method, path string, body any) {
		started := time.Now()
		reply, err := apiclient.API{URL: url + "/api/plugins/kanban", Token: boardToken}.Call(context.Background(), time.Minute, method, path, body)
		if rest.addTime(row, time.Since(started)); rest.check(err) && !reply.OK() {
			rest.check(errors.New(reply.Complaint()))
		}
	}
	timeREST("", http.MethodGet, "/stats", nil) // Hermes migrates the file
	for _, read := range []struct{ row, tool, path, verb string }{
		{"list", "hb_list_tasks", "/board", "list"}, {"show", "hb_show_task", "/tasks/", "show"}, {"stats", "hb_get_stats", "/stats", "stats"},
	} {
		call := func(row string) (path string, argv []string) {
			arguments := args{}
			if path, argv = read.path, []string{"kanban", read.verb, "--json"}; read.verb == "show" {
				id := ids[rand.IntN(len(ids))]
				arguments["task_id"], path, argv = id, path+id, append(argv, id)
			}
			timeOurs(row, read.tool, arguments)
			return path, argv
		}
		for range boardRounds * 5 {
			call(read.row)
		}
		changed := read.row + " after a change and a pause"
		for range boardRounds {
			timeREST("", http.MethodPost, "/tasks/"+ids[0]+"/comments", args{"body": "x"})
			time.Sleep(200 * time.Millisecond)
			path, argv := call(changed)
			timeREST(read.row, http.MethodGet, path, nil)
			started := time.Now()
			cli.check(realhermes.Command(home, argv...).Run())
			cli.addTime(read.row, time.Since(started))
		}
		rest.add(changed, rest.values[read.row]...)
		cli.add(changed, cli.values[read.row]...)
	}
	printTable(fmt.Sprintf("%d tasks, ms", tasks), "CLI", mine, cli)
	for i := range boardWrites {
		timeOurs("a comment", "hb_add_comment", args{"board": "default", "task_id": ids[i], "comment": "x"})
		time.Sleep(100 * time.Millisecond)
		timeREST("a comment", http.MethodPost, "/tasks/"+ids[i]+"/comments?board=default", args{"body": "x"})
		time.Sleep(100 * time.Millisecond)
	}
	printTable(fmt.Sprintf("%d tasks, ms", tasks), "REST", mine, rest)
	return errors.Join(mine.err, rest.err, cli.err)
}
