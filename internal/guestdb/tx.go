package guestdb

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"
	sqlite3 "modernc.org/sqlite/lib"
)

// readLimit ends a read that would otherwise keep the owner waiting.
const readLimit = 10 * time.Second

// Stop is returned by a row callback to end the query early without an error.
var Stop = errors.New("stop reading rows") //nolint:staticcheck,revive // a signal, like fs.SkipDir

// Version identifies a snapshot. Equal versions hold the same data; unequal
// ones may too, since SQLite counts changes per connection.
type Version struct {
	connection, data int64
}

// Tx is one read of one snapshot. It is not safe for concurrent use.
type Tx struct {
	db      *DB
	conn    *connection
	ctx     context.Context
	version Version
	// failure is the first error of a query.
	failure error
}

// Version returns the snapshot's version.
func (tx *Tx) Version() Version { return tx.version }

// Opened returns the files' stamp from just before the read began.
func (tx *Tx) Opened() Stamp { return tx.conn.opened }

// Each calls visit for every row of an indexed query. Cancellation is noticed
// between rows, which spares the driver a goroutine per query.
func (tx *Tx) Each(query string, args []any, visit func(*sqlx.Rows) error) error {
	return tx.db.explain(tx.each(context.Background(), query, args, visit))
}

// Get scans the first row of an indexed query into dest, which keeps its
// values if there is none.
func (tx *Tx) Get(query string, args []any, dest ...any) error {
	return tx.Each(query, args, func(rows *sqlx.Rows) error {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		return Stop
	})
}

// Search is Each for a query that may work long before its first row: it is
// interrupted as soon as ctx ends.
func (tx *Tx) Search(ctx context.Context, query string, args []any, visit func(*sqlx.Rows) error) error {
	return tx.db.explain(tx.each(ctx, query, args, visit))
}

func (tx *Tx) each(ctx context.Context, query string, args []any, visit func(*sqlx.Rows) error) (err error) {
	defer func() { tx.failure = cmp.Or(tx.failure, err) }()
	stmt, err := tx.conn.prepare(query)
	if err != nil {
		return err
	}
	if conn := tx.conn; conn.sawCommit && !slices.Contains(conn.script, query) {
		conn.script = append(conn.script, query)
	}
	rows, err := stmt.QueryxContext(ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	started := time.Now()
	for count := 1; rows.Next(); count++ {
		if err := visit(rows); errors.Is(err, Stop) {
			return nil
		} else if err != nil {
			return err
		}
		if count%64 != 0 {
			continue
		}
		if err := tx.ctx.Err(); err != nil {
			return err
		}
		if time.Since(started) > readLimit {
			return errTooSlow
		}
	}
	return rows.Err()
}

// KeepWarm asks End to keep the connection for a moment, for the next call of
// a burst. Without it End lets go within milliseconds.
func (tx *Tx) KeepWarm() { tx.conn.keepUntil = time.Now().Add(linger) }

// End finishes the read. An error means that what was read cannot be trusted.
func (tx *Tx) End() error {
	conn := tx.conn
	switch {
	case !conn.lockless:
		tx.release(tx.failure == nil)
	case !tx.db.Stamp().Equal(conn.opened):
		conn.close()
		return tx.db.explain(errChanged)
	case conn.files == nil:
		conn.close()
	case errorCode(tx.failure) != sqlite3.SQLITE_OK: // perhaps only a standby's
		conn.close()
		return tx.db.explain(tx.failure)
	default:
		tx.db.keepStandby(conn)
	}
	return nil
}

func (tx *Tx) release(reusable bool) {
	if reusable && tx.conn.exec("ROLLBACK") == nil {
		tx.db.park(tx.conn)
	} else {
		tx.conn.close()
	}
}

// SchemaVersion returns SQLite's count of the changes to the schema.
func (tx *Tx) SchemaVersion() (count int64, err error) {
	err = tx.Get("PRAGMA store.schema_version", nil, &count)
	return count, err
}

// Tables returns the names of the tables.
func (tx *Tx) Tables() (map[string]bool, error) {
	return tx.names("SELECT name FROM store.sqlite_schema WHERE type = 'table'")
}

// Columns returns the names of a table's columns; none if there is no such table.
func (tx *Tx) Columns(table string) (map[string]bool, error) {
	return tx.names("SELECT name FROM pragma_table_info(?)", table)
}

func (tx *Tx) names(query string, args ...any) (map[string]bool, error) {
	names := map[string]bool{}
	err := tx.Each(query, args, func(rows *sqlx.Rows) error {
		var name string
		err := rows.Scan(&name)
		names[name] = true
		return err
	})
	return names, err
}
