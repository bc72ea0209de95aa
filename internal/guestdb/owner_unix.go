//go:build unix

package guestdb

import (
	"io/fs"
	"os"
	"syscall"
)

// ownsOrRoot reports whether sidecars that we create would belong to the
// file's owner. SQLite hands root's over to the owner.
func ownsOrRoot(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return !ok || os.Geteuid() == 0 || int(stat.Uid) == os.Geteuid()
}
