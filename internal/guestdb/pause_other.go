//go:build !linux

package guestdb

import "time"

// Pause sleeps for less than a millisecond.
func Pause(d time.Duration) { time.Sleep(d) }
