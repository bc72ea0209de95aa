package main

import (
	"fmt"
	"slices"
	"time"
)

// samples are the measurements of one contender, by row, in the order taken.
type samples struct {
	rows   []string
	values map[string][]float64
	// missed counts the tries that gave nothing to measure.
	missed map[string]int
	err    error
}

func newSamples() *samples {
	return &samples{values: map[string][]float64{}, missed: map[string]int{}}
}

func (s *samples) add(row string, values ...float64) {
	if !slices.Contains(s.rows, row) {
		s.rows = append(s.rows, row)
	}
	s.values[row] = append(s.values[row], values...)
}

func (s *samples) addTime(row string, took time.Duration) { s.add(row, took.Seconds()*1000) }

func (s *samples) noteWorst(row string) {
	if len(s.values[row]) > 0 {
		s.add(row+", at worst", slices.Max(s.values[row]))
	}
}

func (s *samples) miss(row string) {
	s.add(row)
	s.missed[row]++
}

// check keeps the first failure, and reports whether there has been none.
func (s *samples) check(err error) bool {
	if s.err == nil {
		s.err = err
	}
	return s.err == nil
}

func (s *samples) median(row string) (float64, bool) {
	values := slices.Sorted(slices.Values(s.values[row]))
	if len(values) == 0 {
		return 0, false
	}
	return values[len(values)/2], true
}

func (s *samples) cell(row string) string {
	median, measured := s.median(row)
	tries := len(s.values[row]) + s.missed[row]
	switch {
	case tries == 0:
		return "–"
	case !measured:
		return fmt.Sprintf("0 of %d arrived", tries)
	case s.missed[row] > 0:
		return fmt.Sprintf("%s (%d of %d arrived)", figure(median), len(s.values[row]), tries)
	}
	return figure(median)
}

func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

// printTable prints medians as Markdown.
func printTable(title, peerName string, ours, peer *samples) {
	fmt.Printf("\n| %s | hermes-mcp | %s | Ratio |\n|---|---|---|---|\n", title, peerName)
	for _, row := range ours.rows {
		ratio := "–"
		mine, _ := ours.median(row)
		if theirs, ok := peer.median(row); ok && mine > 0 {
			ratio = figure(theirs/mine) + "x"
		}
		fmt.Printf("| %s | %s | %s | %s |\n", row, ours.cell(row), peer.cell(row), ratio)
	}
}
