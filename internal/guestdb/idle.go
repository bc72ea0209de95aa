package guestdb

import "time"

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
		db.dropIdleIf(func(idle *connection) bool { return idle == conn })
	})
}

func (db *DB) dropIdleIf(due func(idle *connection) bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.idle != nil && due(db.idle) {
		db.detach(db.idle)
		db.idle = nil
	}
}

// detach ends a connection that was idle, and keeps its engine as the spare.
func (db *DB) detach(conn *connection) {
	conn.closeStatements()
	if conn.exec("DETACH store") == nil {
		db.keepSpare(conn.engine)
	} else {
		conn.close()
	}
}

func (db *DB) keepSpare(e *engine) {
	if !db.spare.CompareAndSwap(nil, e) {
		e.close()
	}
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
