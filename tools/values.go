package tools

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// messageBound is an optional message id used as a numeric bound.
type messageBound struct {
	id    int64
	given bool
}

func (b *messageBound) UnmarshalText(text []byte) error {
	id, err := parseInteger(string(text))
	if err != nil || id < 0 {
		return errors.New(`a message id, such as "1042"`)
	}
	*b = messageBound{id, true}
	return nil
}

// moment is an optional point in time.
type moment struct{ time time.Time }

var (
	spanPart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\d+(?:\.\d+)?) ?([smhdw]) ?`) })

	spanUnits = map[string]time.Duration{
		"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour,
	}
	momentLayouts = []string{
		time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00",
		"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly, "2006-01",
	}
)

// Unix times outside these years are more likely a bare year, a date without
// dashes or milliseconds.
const (
	earliestUnix = 1e9
	latestUnix   = 1e10
	longestSpan  = 100 * 365 * 24 * time.Hour
)

func (m *moment) UnmarshalText(raw []byte) error {
	text := string(raw)
	for _, layout := range momentLayouts {
		if t, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1), time.Local); err == nil {
			m.time = t
			return nil
		}
	}
	if back := slices.Index([]string{"today", "yesterday"}, strings.ToLower(text)); back >= 0 {
		year, month, day := time.Now().Date()
		m.time = time.Date(year, month, day-back, 0, 0, 0, 0, time.Local)
		return nil
	}
	if unix, err := strconv.ParseFloat(text, 64); err == nil && unix >= earliestUnix && unix < latestUnix {
		whole := int64(unix)
		m.time = time.Unix(whole, int64((unix-float64(whole))*1e9))
		return nil
	}
	span, ok := parseSpan(text)
	if !ok {
		return errors.New("today, yesterday, an ISO month, date or time (2027-03, 2027-03-01, 2027-03-01T09:30), Unix seconds, or a span back from now (90m, 2h, 7d, 4w)")
	}
	m.time = time.Now().Add(-span)
	return nil
}

func parseSpan(text string) (time.Duration, bool) {
	// Upper-case M is refused: it could mean minutes or months.
	text = strings.NewReplacer("S", "s", "H", "h", "D", "d", "W", "w").Replace(text)
	if text == "" || spanPart().ReplaceAllString(text, "") != "" {
		return 0, false
	}
	var span float64
	for _, part := range spanPart().FindAllStringSubmatch(text, -1) {
		amount, _ := strconv.ParseFloat(part[1], 64) // the pattern admits only numbers
		span += amount * float64(spanUnits[part[2]])
	}
	return time.Duration(min(span, float64(longestSpan))), true
}

// offsetPage is the paging state of a list that has no cursor of its own.
type offsetPage struct {
	Count      int  `json:"count"`
	HasMore    bool `json:"has_more"`
	NextOffset int  `json:"next_offset,omitempty"`

	offset int
}

func newOffsetPage(offset, count int, more bool) offsetPage {
	page := offsetPage{Count: count, HasMore: more, offset: offset}
	if more {
		page.NextOffset = offset + count
	}
	return page
}

// pageOf returns up to limit of items from offset on.
func pageOf[T any](items []T, offset, limit int) ([]T, offsetPage) {
	rest := items[min(offset, len(items)):]
	page := append(make([]T, 0, min(limit, len(rest))), rest[:min(limit, len(rest))]...)
	return page, newOffsetPage(offset, len(page), len(page) < len(rest))
}

// shrinkList drops the end of a page of items; see shrinker.
func shrinkList[T any](items *[]T, page *offsetPage, ratio float64) bool {
	keep, ok := fewer(len(*items), ratio)
	if ok {
		*items, *page = (*items)[:keep], newOffsetPage(page.offset, keep, true)
	}
	return ok
}

// fewer returns about ratio of count, but at least 1 and less than count.
func fewer(count int, ratio float64) (int, bool) {
	return max(1, min(count-1, int(float64(count)*ratio))), count > 1
}
