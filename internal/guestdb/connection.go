package guestdb

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jmoiron/sqlx"
	"modernc.org/sqlite"
)

func (db *DB) takeIdle() *connection {
	db.claims.Add(1)
	defer db.claims.Add(-1)
	db.mu.Lock()
	defer db.mu.Unlock()
	conn := db.idle
	db.idle = nil
	return conn
}

// park keeps conn until its time is up, unless one is kept already.
func (db *DB) park(conn *connection) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if conn.sawCommit {
		db.script = conn.script
	}
	left := max(grace, time.Until(conn.keepUntil))
	if db.idle != nil {
		conn.close()
		return
	}
	db.idle = conn
	if conn.timer != nil {
		conn.timer.Reset(left)
		return
	}
	conn.timer = time.AfterFunc(left, func() {
		db.mu.Lock()
		defer db.mu.Unlock()
		if db.idle == conn {
			db.idle = nil
			conn.close()
		}
	})
}

// Rehearse spends up to about limit on preparing the queries that followed the
// last commit, for a caller who waits for the next to become visible. Preparing
// is a third of their time. It gives way to Begin, and reports whether it did anything.
func (db *DB) Rehearse(limit time.Duration) (prepared bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	started := time.Now()
	for _, query := range db.script {
		if db.idle == nil || db.claims.Load() > 0 || time.Since(started) > limit {
			break
		}
		if db.idle.statements[query] == nil {
			_, err := db.idle.prepare(query)
			prepared = prepared || err == nil // whoever runs the query reports the error
		}
	}
	return prepared
}

type connection struct {
	id         int64
	pool       *sqlx.DB
	conn       *sqlx.Conn
	statements map[string]*sqlx.Stmt
	opened     Stamp
	// detached says that it reads without locks, and files that it is a standby.
	detached bool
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

func connect(ctx context.Context, address string, opened Stamp) (*connection, error) {
	connector, err := sqlite.NewConnector(address)
	if err != nil {
		return nil, err
	}
	pool := sqlx.NewDb(sql.OpenDB(connector), "sqlite")
	conn, err := pool.Connx(context.WithoutCancel(ctx))
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return &connection{id: connectionCount.Add(1), pool: pool, conn: conn, opened: opened, statements: map[string]*sqlx.Stmt{}}, nil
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

func (c *connection) exec(query string) error {
	_, err := c.conn.ExecContext(context.Background(), query)
	return err
}

// close ignores errors: nothing was written, so nothing can be lost.
func (c *connection) close() {
	for _, stmt := range c.statements {
		_ = stmt.Close()
	}
	_ = c.conn.Close()
	_ = c.pool.Close()
	if c.files != nil {
		c.files.close()
	}
}
