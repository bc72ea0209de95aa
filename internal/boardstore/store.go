// Package boardstore is a read-only view of Hermes's kanban files, for 0.13 and
// later. Columns and statuses that it does not know pass through.
package boardstore

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// DefaultBoard always exists, even before its file does.
const DefaultBoard = "default"

var slugForm = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

// Store finds the boards of one Hermes installation. It is safe for concurrent use.
type Store struct {
	home   hermeshome.Home
	layout func() layout

	mu     sync.Mutex
	boards map[string]*Board
}

type layout struct {
	root, current string
	// pinned is one file that stands for every board, if Hermes's .env says so.
	pinned string
	err    error
}

// New returns the Store of home, which getenv can redirect as it does Hermes.
func New(home hermeshome.Home, getenv func(string) string) *Store {
	return &Store{home: home, boards: map[string]*Board{}, layout: sync.OnceValue(func() layout {
		env, err := home.Env("HERMES_KANBAN_")
		root, rootErr := hermeshome.Absolute(cmp.Or(env["HERMES_KANBAN_HOME"], getenv("HERMES_KANBAN_HOME"), home.Root))
		// The process's own HERMES_KANBAN_DB is a worker's, and is not passed on to Hermes either.
		pinned := env["HERMES_KANBAN_DB"]
		if pinned != "" {
			pinned, _ = hermeshome.Absolute(pinned) // fails only as root's does
		}
		return layout{root, cmp.Or(env["HERMES_KANBAN_BOARD"], getenv("HERMES_KANBAN_BOARD")), pinned, cmp.Or(err, rootErr)}
	})}
}

// Root returns the folder that holds the boards.
func (s *Store) Root() string { return s.layout().root }

// Check says why no board can be read, if so.
func (s *Store) Check() error {
	return cmp.Or(s.layout().err, hermeshome.Home{Dir: s.Root(), Profile: hermeshome.DefaultProfile}.Check())
}

// Close lets go of every file at once.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, board := range s.boards {
		board.db.Close()
	}
}

// ParseSlug returns a board's name as Hermes spells it.
func ParseSlug(text string) (string, error) {
	const maxSlug = 64
	slug := strings.ToLower(strings.TrimSpace(text))
	if len(slug) > maxSlug || !slugForm.MatchString(slug) {
		return "", problem.New(problem.InvalidArgument, "Invalid board %.80q", text).
			WithHint("A board's slug has up to %d letters, digits, - and _.", maxSlug)
	}
	return slug, nil
}

func (s *Store) folder(slug string) string { return filepath.Join(s.Root(), "kanban", "boards", slug) }

func (s *Store) exists(slug string) bool {
	return slug == DefaultBoard || slices.ContainsFunc([]string{"kanban.db", "board.json"}, func(name string) bool {
		_, err := os.Stat(filepath.Join(s.folder(slug), name))
		return err == nil
	})
}

// Current returns the board that Hermes uses when none is named.
func (s *Store) Current() string {
	chosen, _ := hermeshome.ReadText(filepath.Join(s.Root(), "kanban", "current")) // usually absent
	for _, candidate := range []string{s.layout().current, chosen} {
		if slug, err := ParseSlug(candidate); err == nil && s.exists(slug) {
			return slug
		}
	}
	return DefaultBoard
}

// Slugs returns every board, the default first.
func (s *Store) Slugs() []string {
	slugs := []string{DefaultBoard}
	entries, _ := os.ReadDir(s.folder("")) // absent until a board is made
	for _, entry := range entries {
		if slug := entry.Name(); slug != DefaultBoard && slugForm.MatchString(slug) && s.exists(slug) {
			slugs = append(slugs, slug)
		}
	}
	return slugs
}

// Board returns the board with that slug, or the current one for "".
func (s *Store) Board(name string) (*Board, error) {
	if strings.TrimSpace(name) == "" {
		name = s.Current()
	}
	slug, err := ParseSlug(name)
	if err = cmp.Or(err, s.Check()); err != nil {
		return nil, err
	}
	if !s.exists(slug) {
		missing := problem.New(problem.NotFound, "Board %q does not exist", slug).WithHint("Choose one of the candidates, or create it with hb_create_board.")
		missing.Candidates = s.Slugs()
		return nil, missing
	}
	return s.open(slug), nil
}

func (s *Store) open(slug string) *Board {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.boards[slug] == nil {
		path := filepath.Join(s.folder(slug), "kanban.db")
		if slug == DefaultBoard {
			path = filepath.Join(s.Root(), "kanban.db")
		}
		s.boards[slug] = &Board{Slug: slug, db: guestdb.New(cmp.Or(s.layout().pinned, path)), store: s}
	}
	return s.boards[slug]
}

// Distinct returns one Board for each file.
func (s *Store) Distinct() (boards []*Board) {
	if s.layout().pinned != "" {
		return []*Board{s.open(DefaultBoard)}
	}
	for _, slug := range s.Slugs() {
		boards = append(boards, s.open(slug))
	}
	return boards
}

// Metadata returns board.json over Hermes's defaults, which stand in for a broken file too.
func (b *Board) Metadata() Record {
	name := cases.Title(language.Und).String(strings.NewReplacer("-", " ", "_", " ").Replace(b.Slug))
	metadata := Record{
		"name": name, "description": "", "icon": "", "color": "", "default_workdir": nil, "project_id": nil, "created_at": nil, "archived": false,
	}
	if text, _ := hermeshome.ReadText(filepath.Join(b.store.folder(b.Slug), "board.json")); strings.HasPrefix(strings.TrimSpace(text), "{") {
		_ = json.Unmarshal([]byte(text), &metadata)
	}
	metadata["slug"], metadata["db_path"] = b.Slug, b.db.Path()
	return metadata
}
