package sessionstore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
)

// mediaCaches are the folders of a home in which Hermes keeps chat media.
var mediaCaches = []string{
	"cache/images", "cache/audio", "cache/documents", "cache/videos", "cache/screenshots",
	"image_cache", "audio_cache", "document_cache", "video_cache",
}

// The reasons that OpenMedia gives. None tells whether a file outside the
// media folders exists.
var (
	ErrOutsideMedia = errors.New("not in Hermes's media caches or a --media-root folder")
	ErrMediaGone    = errors.New("the file is gone; Hermes deletes cached media after 24 hours")
)

// Attachments lists what one message of a conversation carries or names.
func (s *Store) Attachments(ctx context.Context, key, messageID string) (found []Attachment, err error) {
	err = s.readRow(ctx, key, messageID, func(r *reader, row *row) error {
		// Tags that the gateway takes from a tool's result are nowhere else.
		if int64(len(row.content)) != row.bytes {
			if err := r.get("SELECT coalesce(content, '') FROM messages WHERE id = ?", []any{row.id}, &row.content); err != nil {
				return err
			}
		}
		text, _ := row.text()
		found = findAttachments(row.content, text)
		return nil
	})
	return found, err
}

// OpenMedia opens the regular file that a message names, if it lies inside
// Hermes's media caches or a media root. Links may not lead out.
func (s *Store) OpenMedia(path string) (*os.File, error) {
	// Rows keep the path that Hermes saw, which differs from ours if the home
	// was moved or mounted, so a cached file is known by its folder and name.
	slashed := strings.ReplaceAll(path, `\`, "/")
	reason := ErrOutsideMedia
	for _, cache := range mediaCaches {
		if at := strings.LastIndex(slashed, "/"+cache+"/"); at >= 0 {
			file, err := s.openWithin(s.home.Path(cache), slashed[at+len(cache)+2:])
			if err == nil {
				return file, nil
			}
			reason = err
		}
	}
	if file, err := s.OpenInMediaRoot(path); !errors.Is(err, ErrOutsideMedia) {
		return file, err
	}
	return nil, reason
}

// OpenInMediaRoot is OpenMedia for the media roots alone.
func (s *Store) OpenInMediaRoot(path string) (*os.File, error) {
	if path = hermeshome.ExpandUser(path); !filepath.IsAbs(path) {
		return nil, ErrOutsideMedia
	}
	for _, root := range s.options.MediaRoots {
		if name, ok := hermeshome.Below(root, path); ok {
			return s.openWithin(root, name)
		}
	}
	return nil, ErrOutsideMedia
}

func (s *Store) openWithin(dir, name string) (*os.File, error) {
	if !filepath.IsLocal(name) {
		return nil, ErrOutsideMedia
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, ErrMediaGone
	}
	defer root.Close()
	info, err := root.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrMediaGone
	}
	// Opening a pipe would block.
	if err != nil || !info.Mode().IsRegular() || s.isPrivate(info) {
		return nil, ErrOutsideMedia
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, ErrOutsideMedia
	}
	return file, nil
}

// isPrivate guards against a hard link, or a media root that holds the home.
// Merely opening the store's files could cost us our locks on them.
func (s *Store) isPrivate(info fs.FileInfo) bool {
	for _, name := range []string{"state.db", "state.db-wal", "state.db-shm", ".env", "auth.json", "config.yaml"} {
		if private, err := os.Stat(s.home.Path(name)); err == nil && os.SameFile(info, private) {
			return true
		}
	}
	return false
}
