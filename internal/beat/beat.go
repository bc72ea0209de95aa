// Package beat aligns periodic work. An idle process pays for each wake-up, not for what it does then.
package beat

import "time"

var origin = time.Now()

// Until returns the time to the next multiple of period, the same for every caller.
func Until(period time.Duration) time.Duration { return period - time.Since(origin)%period }
