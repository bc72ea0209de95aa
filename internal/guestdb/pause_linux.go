package guestdb

import (
	"syscall"
	"time"
)

// Pause sleeps for less than a millisecond, which Go's timers round up on
// Linux to longer than a whole commit.
func Pause(d time.Duration) {
	_ = syscall.Nanosleep(new(syscall.NsecToTimespec(d.Nanoseconds())), nil) // waking early is harmless
}
