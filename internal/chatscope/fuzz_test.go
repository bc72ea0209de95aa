package chatscope

import "testing"

func FuzzTargets(f *testing.F) {
	for _, seed := range [][2]string{{"telegram", "-100:7"}, {"slack", "C0123ABCD:1700000000.000100"}, {"discord", "1:2"}, {"matrix", "!a:b.org"}, {"signal", "+15550100"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, platform, reference string) {
		chat, isID := ParseID(platform, reference)
		if !isID || platform == "" {
			return
		}
		if again, _ := ParseID(platform, chat.Target()[len(platform)+1:]); again != chat {
			t.Errorf("%q is %+v, but its target %q is %+v", reference, chat, chat.Target(), again)
		}
		if scope, _ := New(nil, []string{"*"}); scope.Allows(chat) {
			t.Errorf("%+v escapes a scope that denies everything", chat)
		}
	})
}
