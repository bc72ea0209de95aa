package chatscope

import (
	"strings"
	"testing"
)

func TestAllows(t *testing.T) {
	topic := Chat{Platform: "telegram", ID: "-100", ThreadID: "7"}
	for _, c := range []struct {
		allow, deny string
		chat        Chat
		want        bool
	}{
		{"", "", Chat{}, true},
		{"*", "", Chat{Platform: "telegram"}, false},
		{"", "slack:*", Chat{}, false},
		{"Telegram:-100", "", topic, true},
		{"telegram:-10", "", topic, false},
		{"telegram:-100:7", "", topic, true},
		{"telegram:*", "telegram:-100:7", topic, false},
		{"telegram:-100:7", "telegram:-100", topic, false},
		{"discord:1", "", Chat{Platform: "discord", ID: "2", ThreadID: "2", ParentID: "1"}, true},
		{"", "discord:1", Chat{Platform: "discord", ID: "2", ThreadID: "2"}, false},
		{"matrix:*", "", Chat{Platform: "matrix", ID: "!a/b:example.org"}, true},
	} {
		scope, err := New(strings.Fields(c.allow), strings.Fields(c.deny))
		if err != nil || scope.Allows(c.chat) != c.want {
			t.Errorf("%+v: got %t, %v", c, !c.want, err)
		}
	}
}

func TestGlobThatMatchesNothingIsRefused(t *testing.T) {
	for _, glob := range []string{"", "telegram", "12345", "telegram:", ":1", "slack:#general", "agent:main:telegram:dm:1", "telegram:[12]", "telegarm:*", "Whatsap:1"} {
		if _, err := New(nil, []string{glob}); err == nil {
			t.Errorf("%q was accepted", glob)
		}
	}
}
