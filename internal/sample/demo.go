package sample

import (
	"bytes"
	"context"
	"image"
	"image/color"
	"image/png"
	"time"
)

// demoPace is how often a demo message arrives.
const demoPace = 5 * time.Second

// Demo is a small home whose chats go on by themselves.
type Demo struct {
	*Home
	chats []*Chat
}

// NewDemo writes a few days of invented chats to dir.
func NewDemo(dir string) (*Demo, error) {
	h, err := Create(dir, Options{Start: time.Now().Add(-72 * time.Hour), Step: 40 * time.Second})
	if err != nil {
		return nil, err
	}
	demo := &Demo{Home: h}
	h.Transaction(demo.writeHistory)
	h.WriteDirectory(demo.chats...)
	h.SetClock(time.Time{})
	h.fail(writeDemoBoard(dir))
	if h.Err() != nil {
		return nil, h.Close()
	}
	return demo, nil
}

func (d *Demo) writeHistory() {
	ada := d.Chat(DM("telegram", "1001", "Ada"))
	ada.Turn("The spare key is under the blue flowerpot. Remember that?", "I will: the blue flowerpot.")
	ada.Reset()
	ada.Turn("Help me plan the bike trip along the Danube.", "Gladly. How many days do you have?")
	ada.Turn("Five, starting in Passau.", "Then Linz, Grein, Melk, Tulln and Vienna: about 65 km a day.")
	ada.Turn("Where should we sleep in Melk?", "By the river, below the abbey. Book early in June.")
	ada.Compact(Compaction{})

	d.SetClock(time.Now().Add(-26 * time.Hour))
	deploys := d.Chat(Origin{
		Platform: "slack", ChatID: "C0DEPLOYS", ChatName: "deploys", ChatType: "group",
		UserID: "U0NOOR", UserName: "Noor", ThreadID: "1700000000.000100",
	})
	deploys.Turn("[Noor] Why did the nightly build fail?", "The migration test timed out. A rerun passed.")
	deploys.Turn("[Ben] Is it safe to release today?", "Yes: every check is green.")

	d.SetClock(time.Now().Add(-90 * time.Minute))
	kenji := d.Chat(DM("discord", "2002", "Kenji"))
	kenji.Turn("明日の会議は何時からですか?", "午前十時からです。")
	photo := d.WriteFile("cache/images/img_5e1f0a7c33d2.png", sunset())
	kenji.Turn("View from the office.\n\n[Image attached at: "+photo+"]", "That is a fine sunset.")
	d.chats = []*Chat{ada, deploys, kenji}
}

func writeDemoBoard(dir string) error {
	board, err := CreateBoard(dir, "default")
	if err != nil {
		return err
	}
	board.Complete(board.Add("Compare hotels in Melk", map[string]any{"assignee": "researcher"}), "The one by the river is the quietest.")
	board.Comment(board.Add("Speed up the migration test", map[string]any{"assignee": "builder", "priority": 2}), "It timed out twice this week.")
	return board.Close()
}

// Run adds a message now and then, until ctx ends.
func (d *Demo) Run(ctx context.Context) {
	turns := [][2]string{
		{"Will it rain in Linz on Tuesday?", "Light showers after noon. Start early."},
		{"[Noor] Release is out. Anything in the logs?", "No errors in the first ten minutes."},
		{"Lunch at twelve?", "Your calendar is free until one."},
	}
	pause := time.Second
	for i := 0; ; i++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		turn := i / 2 % len(turns)
		d.chats[turn].Say([]string{"user", "assistant"}[i%2], turns[turn][i%2])
		pause = []time.Duration{time.Second, demoPace}[i%2]
	}
}

func sunset() []byte {
	const side = 96
	picture := image.NewRGBA(image.Rect(0, 0, side, side))
	for y := range side {
		for x := range side {
			shade := color.RGBA{R: 250, G: uint8(60 + y), B: uint8(140 - y), A: 255}
			if dx, dy := x-side/2, y-side*2/3; y > side*2/3 {
				shade = color.RGBA{R: 30, G: 40, B: 90, A: 255}
			} else if dx*dx+dy*dy < 300 {
				shade = color.RGBA{R: 255, G: 230, B: 120, A: 255}
			}
			picture.Set(x, y, shade)
		}
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, picture) // a buffer cannot fail
	return encoded.Bytes()
}
