// Package hermeshome finds a Hermes installation's home folder the way Hermes
// itself does, and reads the small text files in it.
package hermeshome

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// DefaultProfile names the profile that lives in the root folder.
const DefaultProfile = "default"

// CodeMissing is the problem code for a home that does not exist.
const CodeMissing = "home_not_found"

var profileName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

const maxProfileName = 64

// Home is one Hermes profile's folder. It need not exist yet.
type Home struct {
	Root    string // the installation's folder, which holds the other profiles
	Profile string
	Dir     string
}

// Resolve picks the home. An empty base means $HERMES_HOME, then the
// platform's default; an empty profile means the one Hermes would choose.
func Resolve(base, profile string) (Home, error) {
	standard := standardRoot()
	base = cmp.Or(strings.TrimSpace(base), strings.TrimSpace(os.Getenv("HERMES_HOME")), standard)
	if base == "" {
		return Home{}, problem.New(CodeMissing, "Cannot tell where the Hermes home is: this user has no home folder").
			WithHint("Pass --home or set HERMES_HOME.")
	}
	base, err := Absolute(base)
	if err != nil {
		return Home{}, err
	}

	home := Home{Root: base, Profile: DefaultProfile, Dir: base}
	baseIsProfile := filepath.Base(filepath.Dir(base)) == "profiles"
	if baseIsProfile {
		home.Root, home.Profile = filepath.Dir(filepath.Dir(base)), filepath.Base(base)
	}
	if standard != "" && strings.HasPrefix(base, standard+string(filepath.Separator)) {
		home.Root = standard
	}
	if profile != "" {
		return home.WithProfile(profile)
	}
	if baseIsProfile {
		return home, nil
	}
	return home.followActiveProfile()
}

func (h Home) followActiveProfile() (Home, error) {
	path := filepath.Join(h.Root, "active_profile")
	// Hermes too goes on with the base when this file cannot be read.
	text, _ := ReadText(path)
	name := strings.TrimSpace(text)
	if name == "" || strings.EqualFold(name, DefaultProfile) {
		return h, nil
	}
	active, err := h.WithProfile(name)
	if err != nil {
		return Home{}, fmt.Errorf("%s: %w", path, err)
	}
	return active, nil
}

// WithProfile returns the home of another profile of the same installation.
func (h Home) WithProfile(name string) (Home, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if len(name) > maxProfileName || !profileName.MatchString(name) {
		return Home{}, problem.New(problem.InvalidArgument, "Invalid profile name %.80q", name).
			WithHint("A name has up to %d letters, digits, - and _. `hermes profile list` shows yours.", maxProfileName)
	}
	if name == DefaultProfile {
		return Home{Root: h.Root, Profile: name, Dir: h.Root}, nil
	}
	return Home{Root: h.Root, Profile: name, Dir: filepath.Join(h.Root, "profiles", name)}, nil
}

// Path joins elem to the home's folder.
func (h Home) Path(elem ...string) string {
	return filepath.Join(append([]string{h.Dir}, elem...)...)
}

// Check returns nil if the home's folder is there now, and the fix otherwise.
func (h Home) Check() error {
	info, err := os.Stat(h.Dir)
	switch {
	case err == nil && info.IsDir():
		return nil
	case errors.Is(err, fs.ErrPermission):
		return problem.New("home_unreadable", "No permission to read the Hermes home %s", h.Dir).
			WithHint("Run hermes-mcp as the user who runs Hermes.")
	case h.Profile != DefaultProfile:
		return problem.New(CodeMissing, "Hermes profile %q does not exist: no folder %s", h.Profile, h.Dir).
			WithHint("Pass --profile with a name from `hermes profile list`, or --profile default.")
	}
	return problem.New(CodeMissing, "No Hermes home at %s", h.Dir).
		WithHint("Pass --home or set HERMES_HOME to Hermes's folder, or run `hermes setup`. --demo works without Hermes.")
}

func standardRoot() string {
	if local := os.Getenv("LOCALAPPDATA"); runtime.GOOS == "windows" && local != "" {
		return filepath.Join(local, "hermes")
	}
	userHome, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(userHome, ".hermes")
}
