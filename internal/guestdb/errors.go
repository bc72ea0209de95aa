package guestdb

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The problem codes of a database that cannot be read.
const (
	CodeMissing    = "store_not_found"
	CodeBusy       = "store_busy"
	CodeCorrupt    = "store_corrupt"
	CodeUnreadable = "store_unreadable"
)

var (
	errChanged     = errors.New("it changed during the read")
	errJournal     = errors.New("a write is under way, or was interrupted")
	errTooSlow     = errors.New("the read took too long and was given up, so as not to hold Hermes up")
	errOrphanedLog = errors.New("its write-ahead log can be opened only by its owner, in a writable folder")
)

func errorCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code()
	}
	return sqlite3.SQLITE_OK
}

// isTransient reports whether the owner is in the middle of a write or of
// recovering its log.
func isTransient(err error) bool {
	code := errorCode(err)
	return errors.Is(err, errChanged) || errors.Is(err, errJournal) || code&0xff == sqlite3.SQLITE_BUSY || code == sqlite3.SQLITE_PROTOCOL
}

// explain turns a failure into one that names the cause and the fix.
func (db *DB) explain(err error) error {
	_, explained := errors.AsType[*problem.Error](err)
	if err == nil || explained || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	// A failed ATTACH ends with the whole address.
	cause, _, _ := strings.Cut(err.Error(), ": unable to open database: ")
	switch code := errorCode(err) & 0xff; {
	case errors.Is(err, fs.ErrNotExist):
		return problem.New(CodeMissing, "%s does not exist", db.path).
			WithHint("Hermes creates it on first use. If you have used Hermes already, check --home and --profile.")
	case errors.Is(err, errJournal):
		return problem.New(CodeBusy, "%s is busy: %s", db.path, cause).
			WithHint("Try again in a moment; if it lasts, start Hermes once, which rolls the write back.")
	case isTransient(err), errors.Is(err, errTooSlow):
		return problem.New(CodeBusy, "%s is busy: %s", db.path, cause).
			WithHint("Try again in a moment.")
	case code == sqlite3.SQLITE_CORRUPT, code == sqlite3.SQLITE_NOTADB:
		return problem.New(CodeCorrupt, "%s is damaged or is being replaced: %s", db.path, cause).
			WithHint("Try again; if it lasts, run `hermes doctor` or restore a backup.")
	case code == sqlite3.SQLITE_READONLY:
		return problem.New(CodeUnreadable, "%s holds an interrupted write that only Hermes may roll back", db.path).
			WithHint("Start Hermes once, then try again.")
	}
	return problem.New(CodeUnreadable, "Cannot read %s: %s", db.path, cause).
		WithHint("Run hermes-mcp as the user who runs Hermes, and start Hermes once if it crashed.")
}
