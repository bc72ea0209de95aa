package guestdb

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jmoiron/sqlx"
	"modernc.org/sqlite"
)

// engine is an SQLite connection whose main database is empty. A file is attached to it as "store",
// which is quicker than opening a connection, and detaching it leaves no lock or descriptor.
type engine struct {
	pool *sqlx.DB
	conn *sqlx.Conn
}

// newEngine takes pragmas for the files that will be attached, as options of an address.
func newEngine(options string) (*engine, error) {
	connector, err := sqlite.NewConnector("file::memory:?_pragma=query_only(1)" + options)
	if err != nil {
		return nil, err
	}
	pool := sqlx.NewDb(sql.OpenDB(connector), "sqlite")
	conn, err := pool.Connx(context.Background())
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return &engine{pool, conn}, nil
}

func (e *engine) exec(query string, args ...any) error {
	_, err := e.conn.ExecContext(context.Background(), query, args...)
	return err
}

// close ignores errors: nothing was written, so nothing can be lost.
func (e *engine) close() {
	_ = e.conn.Close()
	_ = e.pool.Close()
}

// connection is one spell of a file's being attached to an engine.
type connection struct {
	*engine
	id         int64
	statements map[string]*sqlx.Stmt
	opened     Stamp
	// lockless says that it reads without locks, and files that it is a standby.
	lockless bool
	files    *restingFiles
	// firstVersion is that of the first read; script holds the queries run on later ones.
	firstVersion Version
	sawCommit    bool
	script       []string
	// committing says that the owner had a rollback journal at the last use.
	committing bool
	keepUntil  time.Time
	timer      *time.Timer
}

// attach opens a file and parses its schema, which takes the lock for a moment. A failure leaves the engine as it was.
func (e *engine) attach(address string, opened Stamp) (*connection, error) {
	if err := e.exec("ATTACH ? AS store", address); err != nil {
		return nil, err
	}
	return &connection{engine: e, id: connectionCount.Add(1), opened: opened, statements: map[string]*sqlx.Stmt{}}, nil
}

func (c *connection) prepare(query string) (*sqlx.Stmt, error) {
	if stmt, ok := c.statements[query]; ok {
		return stmt, nil
	}
	stmt, err := c.conn.PreparexContext(context.Background(), query)
	if err == nil {
		c.statements[query] = stmt
	}
	return stmt, err
}

func (c *connection) closeStatements() {
	for _, stmt := range c.statements {
		_ = stmt.Close() // only read with
	}
}

func (c *connection) close() {
	c.closeStatements()
	if c.engine.close(); c.files != nil {
		c.files.close()
	}
}
