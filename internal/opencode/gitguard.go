package opencode

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// gitGuard stands in for git. It takes the refused verbs, the repository and the real git.
// Other repositories, such as a test suite's, are left alone.
const gitGuard = `#!/bin/sh
folder=. option=
for word; do
	case $option,$word in
	-C,*) folder=$word option= ;;
	?*,*) option= ;;
	,-C | ,-c | ,--git-dir | ,--work-tree) option=$word ;;
	,-*) ;;
	*) break ;;
	esac
done
case $word in %s)
	case $(CDPATH= cd -- "$folder" && pwd -P)/ in %s/*)
		echo "git $word is not allowed on this target: see push_allowed and pull_allowed in the targets file" >&2
		exit 1
	esac
esac
exec %s "$@"
`

// guardGit returns a PATH on which git refuses what the target does not allow.
func (r *run) guardGit() (string, error) {
	var refused []string
	if !r.target.PushAllowed {
		refused = append(refused, "push")
	}
	if !r.target.PullAllowed {
		refused = append(refused, "pull", "fetch")
	}
	path := os.Getenv("PATH")
	git, err := exec.LookPath("git")
	if err != nil || refused == nil {
		return path, nil //nolint:nilerr // there is no git to guard
	}
	folder := r.store.scratch(r.task.ID, ".bin")
	script := fmt.Appendf(nil, gitGuard, strings.Join(refused, "|"), shellescape.Quote(r.repo), shellescape.Quote(git))
	return folder + string(os.PathListSeparator) + path, errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, "git"), script, 0o700))
}
