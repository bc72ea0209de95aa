package hermeshome_test

import (
	"path/filepath"
	"testing"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

func TestResolve(t *testing.T) {
	for _, c := range []struct{ variable, flag, profile, active, want string }{
		{want: ".hermes"},
		{variable: "  ", want: ".hermes"},
		{variable: "~/srv", want: "srv"},
		{variable: "~/srv", flag: "~/other", want: "other"},
		{profile: "Work", want: ".hermes/profiles/work"},
		{variable: "~/srv", active: "\ufeffWork\r\n\r\n", want: "srv/profiles/work"},
		{variable: "~/srv", active: "work", profile: "default", want: "srv"},
		{variable: "~/srv/profiles/play", active: "work", want: "srv/profiles/play"},
		{variable: "~/srv/profiles/play", profile: "work", want: "srv/profiles/work"},
		{variable: "~/.hermes/inside", profile: "work", want: ".hermes/profiles/work"},
		{profile: "../x"},
		{variable: "~/srv", active: "two words"},
	} {
		user := t.TempDir()
		t.Setenv("HOME", user)
		t.Setenv("HERMES_HOME", c.variable)
		WriteFile(t, filepath.Join(user, "srv", "active_profile"), c.active)
		home, err := hermeshome.Resolve(c.flag, c.profile)
		if (err != nil) != (c.want == "") || err == nil && home.Dir != filepath.Join(user, c.want) {
			t.Errorf("%+v gave %s, %v", c, home.Dir, err)
		}
	}
}
