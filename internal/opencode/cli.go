package opencode

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
)

const (
	// taskVariable marks every process of a task. OpenCode's shell commands leave its process group, but inherit this.
	taskVariable = "HERMES_OPENCODE_TASK"
	// maxOutputBytes bounds what one run may print.
	maxOutputBytes = 64 << 20
	complaintBytes = 2000
)

// isSecondVersion reports whether program is OpenCode 2 or later. Asking is slow, so each build is asked once.
func (e *Executor) isSecondVersion(ctx context.Context, program string, environment []string) (bool, error) {
	info, err := os.Stat(program)
	if err != nil {
		return false, err
	}
	build := fmt.Sprint(program, info.ModTime(), info.Size())
	if second, known := e.secondVersion.Load(build); known {
		return second == true, nil
	}
	probe, said := exec.CommandContext(ctx, program, "--version"), strings.Builder{}
	probe.Env, probe.Stderr, probe.WaitDelay = environment, &said, pollInterval
	printed, err := probe.Output()
	major := regexp.MustCompile(`(\d+)\.\d+\.\d+`).FindSubmatch(printed)
	if major == nil {
		return false, cmp.Or(context.Cause(ctx), fmt.Errorf("`%s --version` gave no version (%w): %.500s", program, cmp.Or(err, io.EOF), plain(said.String())))
	}
	second := string(major[1]) != "0" && string(major[1]) != "1"
	e.secondVersion.Store(build, second)
	return second, nil
}

// command returns `opencode run` for the task, as the installed version spells it.
func (r *run) command(ctx context.Context) (*exec.Cmd, error) {
	program, err := r.program()
	if err != nil {
		return nil, err
	}
	path, err := r.guardGit()
	if err != nil {
		return nil, err
	}
	environment := append(hermeshome.ChildEnvironment(), taskVariable+"="+r.task.ID, "PWD="+r.task.Directory, "PATH="+path, "NO_COLOR=1")
	second, err := r.isSecondVersion(ctx, program, environment)
	if err != nil {
		return nil, err
	}
	args := []string{"run", "--pure", "--format", "json", "--dir", r.task.Directory}
	if second {
		args = []string{"run", "--standalone", "--format", "json"}
	}
	if agent := r.task.note("agent"); agent != "" {
		args = append(args, "--agent="+agent)
	}
	if session := r.task.note("session_id"); session != "" {
		args = append(args, "--session="+session)
	} else {
		args = append(args, "--title="+r.task.ID) // spares a call to the model
	}
	cmd := exec.Command(program, args...) //nolint:noctx // invoke ends the whole tree
	cmd.Dir, cmd.Env, cmd.Stdin = r.task.Directory, environment, strings.NewReader(r.task.Text)
	cmd.SysProcAttr, cmd.WaitDelay = ownGroup(), pollInterval
	return cmd, context.Cause(ctx)
}

// invoke runs OpenCode until it or ctx ends, and leaves none of its processes. nil means that the task succeeded.
func (r *run) invoke(ctx context.Context, output *transcript) error {
	defer killTree(r.task.ID, 0)
	cmd, err := r.command(ctx)
	if err != nil {
		return err
	}
	// OpenCode exits without waiting for a pipe to drain, so it writes to files.
	var files [2]*os.File
	for i, suffix := range []string{".out", ".err"} {
		if files[i], err = os.OpenFile(r.store.scratch(r.task.ID, suffix), os.O_CREATE|os.O_RDWR|os.O_TRUNC|os.O_APPEND, 0o600); err != nil {
			return err
		}
		defer files[i].Close()
	}
	cmd.Stdout, cmd.Stderr = files[0], files[1]
	runtime.LockOSThread() // the child dies with the thread that started it
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot start OpenCode: %w", err)
	}
	notes, exited := r.task.Metadata, make(chan struct{})
	notes["process_id"], notes["command"] = cmd.Process.Pid, cmd.Args
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(exited)
	}()
	lines := bufio.NewReader(io.NewSectionReader(files[0], 0, maxOutputBytes))
	catchUp := func() error {
		output.read(lines, r.progress)
		if output.session != "" && output.session != r.task.note("session_id") {
			notes["session_id"] = output.session
			_ = r.save() // the result is saved, or reported lost, at the end
		}
		return cmp.Or(output.runaway(), outputFault(files[0], files[1]))
	}
	for ticks, ended := time.Tick(pollInterval), false; err == nil && !ended; {
		select {
		case <-exited:
			ended = true
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-ticks:
			err = catchUp()
		}
	}
	if err != nil {
		killTree(r.task.ID, cmd.Process.Pid)
		_ = cmd.Process.Kill() // in case processes cannot be listed
		<-exited
	}
	err = cmp.Or(err, catchUp())
	output.finish(r.progress)
	notes["return_code"] = returnCode(cmd.ProcessState)
	return cmp.Or(err, output.verdict(cmd.ProcessState, complaint(files[1])))
}

func size(file *os.File) int64 {
	if info, err := file.Stat(); err == nil {
		return info.Size()
	}
	return 0
}

// outputFault says why a run must be stopped, judging by what it has printed.
func outputFault(stdout, stderr *os.File) error {
	if size(stdout)+size(stderr) > maxOutputBytes {
		return fmt.Errorf("OpenCode printed more than %d MiB", maxOutputBytes>>20)
	}
	// Version 1 would go on as its default agent, which may write.
	if strings.Contains(complaint(stderr), "Falling back to default agent") {
		return errors.New("OpenCode has no primary agent of that name. `opencode agent list` shows them")
	}
	return nil
}

var controls = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;?]*[a-zA-Z]|[\x00-\x08\x0b-\x1f]`) })

// complaint returns the end of stderr as plain text.
func complaint(stderr *os.File) string {
	end, _ := io.ReadAll(io.NewSectionReader(stderr, max(0, size(stderr)-complaintBytes), complaintBytes)) // what can be read will do
	return plain(string(end))
}

func plain(text string) string {
	return strings.TrimSpace(strings.ToValidUTF8(controls().ReplaceAllString(text, ""), ""))
}
