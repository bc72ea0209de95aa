//go:build !unix

package guestdb

import "io/fs"

// ownsOrRoot is always true where new files inherit their folder's permissions.
func ownsOrRoot(fs.FileInfo) bool { return true }
