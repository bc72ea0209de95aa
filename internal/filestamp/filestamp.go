// Package filestamp tells whether a file may have changed, without opening it.
package filestamp

import (
	"io/fs"
	"os"
	"time"
)

// Stamp is what stat says of a path. The zero Stamp is a missing file.
type Stamp struct {
	info fs.FileInfo
}

// Of stamps path. A path that cannot be examined gets the zero Stamp and the reason.
func Of(path string) (Stamp, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Stamp{}, err
	}
	// Windows looks up a file's identity at the first comparison, by which
	// time another file may be at the path.
	os.SameFile(info, info)
	return Stamp{info}, nil
}

// Info returns the stat result, or nil for a missing file.
func (s Stamp) Info() fs.FileInfo { return s.info }

// Exists reports whether there was a file.
func (s Stamp) Exists() bool { return s.info != nil }

// SameFile reports whether both stamps are of one file, or both of none.
func (s Stamp) SameFile(other Stamp) bool {
	if s.info == nil || other.info == nil {
		return s.info == other.info
	}
	return os.SameFile(s.info, other.info)
}

// Equal reports whether nothing that stat can see has changed.
func (s Stamp) Equal(other Stamp) bool {
	if !s.SameFile(other) {
		return false
	}
	return s.info == nil || s.info.Size() == other.info.Size() &&
		s.info.Mode() == other.info.Mode() && s.info.ModTime().Equal(other.info.ModTime())
}

// ModTime returns the modification time, or the zero time for a missing file.
func (s Stamp) ModTime() time.Time {
	if s.info == nil {
		return time.Time{}
	}
	return s.info.ModTime()
}

// Reliable reports whether any write after now must give a different stamp.
// File times move in ticks: a few milliseconds, or up to two seconds on file
// systems that keep no fraction.
func (s Stamp) Reliable(now time.Time) bool {
	tick := 20 * time.Millisecond
	if s.ModTime().Nanosecond() == 0 {
		tick = 2 * time.Second
	}
	return now.Sub(s.ModTime()).Abs() > tick
}
