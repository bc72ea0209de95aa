package opencode

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"maps"
	"mime"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxArtifacts = 10_000
	// Files up to maxComparedFile are compared by content, until maxComparedTotal has been read. The rest are compared by size and time.
	maxComparedFile  = 4 << 20
	maxComparedTotal = 256 << 20
)

// Artifact is a file that a run changed. Its content is never returned.
type Artifact struct {
	ID            string `json:"artifact_id"`
	Filename      string `json:"filename"`
	Path          string `json:"path"`
	MIMEType      string `json:"mime_type"`
	SizeBytes     int64  `json:"size_bytes"`
	CreatedAt     string `json:"created_at"`
	Sensitivity   string `json:"sensitivity"`
	SafeToForward bool   `json:"safe_to_forward"`
	// Change is added, modified or deleted.
	Change string `json:"change,omitempty"`
}

// tree is the files of a repository by path. OpenCode's events would miss what its shell commands change.
type tree map[string]fileState

type fileState struct {
	size, modified int64
	mode           fs.FileMode
	// digest is 0 if the content was not read.
	digest uint64
}

var digestSeed = maphash.MakeSeed()

// scan lists the files under repo, but for git's and our own. Given an earlier scan, it reads only the files that size cannot tell apart.
func scan(ctx context.Context, repo, stateDir string, earlier tree) tree {
	files, budget := tree{}, int64(maxComparedTotal)
	stateDir, _ = filepath.EvalSymlinks(stateDir)                                      // it exists, being open
	_ = filepath.WalkDir(repo, func(path string, entry fs.DirEntry, err error) error { // what cannot be read cannot be compared
		if err != nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if entry.IsDir() && (entry.Name() == ".git" || path == stateDir) {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // it has just gone
		}
		file, old := fileState{size: info.Size(), modified: info.ModTime().UnixNano(), mode: info.Mode()}, earlier[path]
		switch {
		case earlier != nil && (old.digest == 0 || old.size != file.size), !file.mode.IsRegular():
		case file.size <= min(maxComparedFile, budget) && !strings.Contains(path[len(repo):], "node_modules"):
			file.digest, budget = digestOf(path), budget-file.size
		}
		files[path] = file
		return nil
	})
	return files
}

func digestOf(path string) uint64 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	if _, err := io.Copy(&hash, file); err != nil {
		return 0
	}
	return hash.Sum64()
}

// listChanges gives the task an artifact for each file that differs from before.
func (r *run) listChanges(before tree) {
	after, changes := scan(context.Background(), r.repo, r.StateDir, before), map[string]string{}
	for path := range before {
		if _, kept := after[path]; !kept {
			changes[path] = "deleted"
		}
	}
	for path, file := range after {
		old, existed := before[path]
		if old.digest != 0 {
			old.modified = file.modified
		}
		if !existed {
			changes[path] = "added"
		} else if old != file {
			changes[path] = "modified"
		}
	}
	paths := slices.Sorted(maps.Keys(changes))
	if len(paths) > maxArtifacts {
		// A dependency folder is deep, and must not crowd out the sources.
		slices.SortStableFunc(paths, func(a, b string) int {
			return strings.Count(a, string(filepath.Separator)) - strings.Count(b, string(filepath.Separator))
		})
		r.task.Metadata["artifacts_omitted"], paths = len(paths)-maxArtifacts, paths[:maxArtifacts]
	}
	for i, path := range paths {
		kind, _, _ := strings.Cut(mime.TypeByExtension(filepath.Ext(path)), ";")
		r.task.Artifacts = append(r.task.Artifacts, Artifact{
			ID: fmt.Sprintf("artifact_%s_%d", strings.TrimPrefix(r.task.ID, "task_"), i+1), Filename: filepath.Base(path), Path: path,
			MIMEType: cmp.Or(kind, "application/octet-stream"), SizeBytes: after[path].size, CreatedAt: now(), Sensitivity: "metadata-only", Change: changes[path],
		})
	}
}
