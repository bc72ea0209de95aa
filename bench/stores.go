package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/sample"
)

// shape describes a store to build.
type shape struct {
	chats, rows int
	// sessionRows is the most rows before a chat is reset, and compactEvery
	// how many turns lie between compactions, on average.
	sessionRows, compactEvery int
	// toolBytes is the usual size of a tool's output.
	toolBytes int
	words     []string
	// images is how many chats end with an inline image of 20 MB.
	images int
	// old stores have the schema of Hermes 0.13, which has no routing table.
	old bool
	// live stores are written to all the while.
	live bool
}

var (
	latin = vocabulary([]rune("etaoinshrdlucmfwypvbgk"), 3, 9, " ")
	han   = vocabulary([]rune("京都東大阪電車時間会議予定明日今週来月天気仕事学校料理音楽映画旅行写真電話家族友達"), 1, 4, "")

	shapes = map[string]shape{
		"small":       {20, 2000, 1000, 60, 1500, latin, 0, false, false},
		"usual":       {200, 50_000, 1000, 60, 1500, latin, 0, false, false},
		"large":       {2000, 500_000, 1000, 60, 1500, latin, 0, false, false},
		"one-session": {1, 50_000, 1 << 30, 1 << 30, 1500, latin, 0, false, false},
		"many-chats":  {10_000, 100_000, 1000, 60, 1500, latin, 0, false, false},
		"compacted":   {2, 12_000, 1 << 30, 8, 1500, latin, 0, false, false},
		"tool-heavy":  {50, 10_000, 1000, 60, 60_000, latin, 0, false, false},
		"cjk":         {200, 50_000, 1000, 60, 1500, han, 0, false, false},
		"images":      {20, 2000, 1000, 60, 1500, latin, 5, false, false},
		"v0.13":       {200, 50_000, 1 << 30, 1 << 30, 1500, latin, 0, true, false},
		"live-writer": {200, 50_000, 1000, 60, 1500, latin, 0, false, true},
	}
)

func vocabulary(letters []rune, shortest, longest int, separator string) []string {
	random, words := rand.New(rand.NewPCG(1, 1)), make([]string, 5000)
	for i := range words {
		for range shortest + random.IntN(longest-shortest) {
			words[i] += string(letters[random.IntN(len(letters))])
		}
		words[i] += separator
	}
	return words
}

// prose returns about size bytes of words, the first of the vocabulary most often.
func (s shape) prose(random *rand.Rand, size int) string {
	var text strings.Builder
	for size = size/4 + random.IntN(size*3/2); text.Len() < size; {
		text.WriteString(s.words[random.IntN(1+random.IntN(len(s.words)))])
	}
	return text.String()
}

func originOf(chat int) sample.Origin {
	return sample.DM([]string{"telegram", "discord", "slack"}[chat%3], fmt.Sprint(100_000+chat), fmt.Sprint("Person ", chat))
}

// build writes a store in which a few chats are far busier than the rest.
func (s shape) build(dir string) error {
	const step = 10 * time.Second
	options := sample.Options{Start: time.Now().Add(-2 * step * time.Duration(s.rows+s.chats*4)), Step: step}
	if s.old {
		for _, release := range []string{"v0.6", "v0.13"} {
			migration, err := os.ReadFile(filepath.Join("testdata", "schemas", release+".sql"))
			if err != nil {
				return err
			}
			options.Schema += string(migration)
		}
	}
	home, err := sample.Create(dir, options)
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(2, 2))
	chats, sessionRows := make([]*sample.Chat, s.chats), make([]int, s.chats)
	home.Transaction(func() {
		for i := range chats {
			chats[i] = home.Chat(originOf(i))
		}
		for rows, turn := 0, 0; rows < s.rows; turn++ {
			i := turn
			if turn >= s.chats {
				i = random.IntN(1 + random.IntN(s.chats))
			}
			if sessionRows[i] > s.sessionRows-20 || s.sessionRows <= 1000 && random.IntN(150) == 0 {
				chats[i].Reset()
				sessionRows[i] = 0
			}
			written := s.turn(random, chats[i])
			rows, sessionRows[i] = rows+written, sessionRows[i]+written
		}
		for _, chat := range chats[:s.images] {
			chat.Say("user", "\x00json:"+`[{"type":"text","text":"Look"},{"type":"image_url","image_url":{"url":"data:image/png;base64,`+strings.Repeat("AAAA", 5<<20)+`"}}]`)
			s.turn(random, chat)
		}
	})
	home.WriteDirectory(chats...)
	return home.Close()
}

func (s shape) turn(random *rand.Rand, chat *sample.Chat) (rows int) {
	if random.IntN(s.compactEvery) == 0 {
		chat.Compact(sample.Compaction{Automatic: true})
		rows += 7
	}
	chat.Say("user", s.prose(random, 100))
	if random.IntN(3) == 0 {
		chat.Say("assistant", "")
		chat.Say("tool", s.prose(random, s.toolBytes))
		rows += 2
	}
	chat.Say("assistant", s.prose(random, 500))
	return rows + 2
}

// prepare returns the named store, building it under cache if need be. The
// peer opens it once, so that its migrations are not timed.
func prepare(cache, name string, peer *contender) (string, error) {
	s, ok := shapes[name]
	if !ok {
		return "", fmt.Errorf("unknown store %q", name)
	}
	dir := filepath.Join(cache, name, "home")
	if _, err := os.Stat(dir); err != nil {
		fmt.Fprintf(os.Stderr, "building the %s store in %s\n", name, dir)
		partial := dir + ".partial"
		if err := errors.Join(os.RemoveAll(partial), s.build(partial)); err != nil {
			return "", err
		}
		if err := os.Rename(partial, dir); err != nil {
			return "", err
		}
	}
	if peer == nil || s.old { // it would migrate the master
		return dir, nil
	}
	client, err := peer.start(dir)
	if err != nil {
		return "", err
	}
	defer client.Close()
	return dir, client.Call("conversations_list", nil).Err()
}

// copyOf is scratchCopy of a store that no peer need have opened.
func copyOf(name string) (dir string, remove func(), err error) {
	master, err := prepare(*cache, name, nil)
	if err != nil {
		return "", nil, err
	}
	return scratchCopy(master)
}

// scratchCopy copies a home, and dates its files as if Hermes had been quiet for a while.
func scratchCopy(master string) (dir string, remove func(), err error) {
	parent, err := os.MkdirTemp("", "bench")
	if err != nil {
		return "", nil, err
	}
	dir, remove = filepath.Join(parent, "home"), func() { _ = os.RemoveAll(parent) }
	if err := os.CopyFS(dir, os.DirFS(master)); err != nil {
		return "", remove, err
	}
	home, err := sample.Open(dir)
	if err != nil {
		return "", remove, err
	}
	if home.HasRoutingTable() {
		home.Exec("UPDATE gateway_routing SET scope = ?", filepath.Join(dir, "sessions"))
	}
	if err := home.Close(); err != nil {
		return "", remove, err
	}
	past := time.Now().Add(-time.Minute)
	return dir, remove, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		// Unwritten pages of the copy would otherwise be charged to the first commit.
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close(), os.Chtimes(path, past, past))
	})
}
