package gatewayclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/hermes-mcp/hermes-mcp/internal/apiclient"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const (
	apiName = "the Hermes gateway's API server"
	// rootModel is what the default profile calls itself.
	rootModel = "hermes-agent"
	// defaultWait keeps a call within the minute that some clients allow.
	defaultWait     = 45 * time.Second
	probeTime       = 4 * time.Second
	hermesTimeout   = 300 // Hermes's default approvals.timeout
	codeWrongServer = "profile_unreachable"
)

// Settings say how to reach Hermes's API server. They are read at each use, so
// that a fix needs no restart.
type Settings struct {
	Home hermeshome.Home
	// URL and Key override File, which overrides Hermes's own settings.
	URL, Key string
	File     string
	// Disabled makes every use fail, for --demo.
	Disabled bool
}

type bridgeFile struct {
	URL     string  `toml:"api_url"`
	Key     string  `toml:"api_key"`
	Seconds float64 `toml:"timeout_seconds"`
	Model   string  `toml:"model"`
}

func (s Settings) load() (file bridgeFile, err error) {
	text, err := hermeshome.ReadOptional(s.File)
	if err == nil {
		err = toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&file)
	}
	if decoding, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := decoding.Position()
		err = problem.New(hermeshome.CodeBadFile, "%s, line %d: %s: %s", s.File, line, regexp.MustCompile(`struct field \S+ of type`).ReplaceAllString(decoding.Error(), "a"), strings.Join(decoding.Key(), ".")).
			WithHint(`Its keys are api_url, api_key and model, in "quotes", and timeout_seconds.`)
	}
	source := "HERMES_BRIDGE_API_URL"
	if s.URL == "" {
		source = fmt.Sprintf("%s, line %d: api_url", s.File, hermeshome.LineAt(text, max(0, strings.Index(text, file.URL))))
	}
	file.URL, file.Key = strings.TrimSpace(cmp.Or(s.URL, file.URL)), strings.TrimSpace(cmp.Or(s.Key, file.Key))
	if err == nil && file.URL != "" {
		_, err = apiclient.ParseURL(source, file.URL)
	}
	if file.Model == rootModel {
		file.Model = ""
	}
	return file, err
}

// DefaultWait returns how long an ask waits for its answer unless told otherwise.
func (s Settings) DefaultWait() time.Duration {
	if file, _ := s.load(); file.Seconds > 0 { // the ask itself reports a bad file
		return time.Duration(file.Seconds * float64(time.Second))
	}
	return defaultWait
}

// listener is an API server as a profile's own files describe it.
type listener struct {
	url, key, model string
	approvalTimeout float64
}

func listenerOf(home hermeshome.Home) (listener, error) {
	var config struct {
		Approvals struct{ Timeout *float64 }
		Platforms struct {
			API struct {
				Extra struct {
					Host, Port, Key string
					Model           string `yaml:"model_name"`
				}
			} `yaml:"api_server"`
		}
	}
	env, err := home.Env("API_SERVER_")
	if err = cmp.Or(err, home.Config(&config)); err != nil {
		return listener{}, err
	}
	extra := config.Platforms.API.Extra
	host := cmp.Or(env["API_SERVER_HOST"], extra.Host)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	found := listener{
		url: "http://" + net.JoinHostPort(host, cmp.Or(env["API_SERVER_PORT"], extra.Port, "8642")),
		key: cmp.Or(env["API_SERVER_KEY"], extra.Key), model: cmp.Or(env["API_SERVER_MODEL_NAME"], extra.Model),
		approvalTimeout: *cmp.Or(config.Approvals.Timeout, new(float64(hermesTimeout))),
	}
	return found, nil
}

// endpoint is where one profile's runs go.
type endpoint struct {
	apiclient.API
	// profile is "" for whichever profile answers at a configured URL.
	profile string
	// approvalTimeout is in seconds; 0 if unknown.
	approvalTimeout float64
}

// endpoint finds the server that answers as the profile, or the default one for "".
func (s Settings) endpoint(ctx context.Context, profile string) (endpoint, error) {
	if s.Disabled {
		return endpoint{}, hermeshome.InDemo()
	}
	file, err := s.load()
	if err != nil {
		return endpoint{}, err
	}
	if profile = cmp.Or(strings.TrimSpace(profile), file.Model); profile == rootModel {
		profile = hermeshome.DefaultProfile
	}
	anyProfile := profile == "" && file.URL != ""
	home, err := s.Home.WithProfile(cmp.Or(profile, s.Home.Profile))
	if err == nil && file.URL == "" {
		if err = home.Check(); err != nil && profile != "" {
			err = problem.New(codeWrongServer, "Hermes has no profile %q", home.Profile).WithHint("hermes_status lists the reachable profiles.")
		}
	}
	if err != nil {
		return endpoint{}, err
	}
	root, _ := home.WithProfile(hermeshome.DefaultProfile) // a valid name
	own, err := listenerOf(home)
	shared, rootErr := listenerOf(root)
	if err = cmp.Or(err, rootErr); err != nil && (file.URL == "" || file.Key == "") {
		return endpoint{}, err
	}

	base, key := strings.TrimSuffix(strings.TrimRight(cmp.Or(file.URL, shared.url), "/"), "/v1"), cmp.Or(file.Key, own.key)
	candidates := []apiclient.API{{URL: base, Token: key}}
	if home != root && !anyProfile {
		// A gateway of its own, the multiplexer, or the configured server if that is the profile's.
		candidates = []apiclient.API{{URL: own.url, Token: own.key}, {URL: base + "/p/" + home.Profile, Token: cmp.Or(own.key, key)}, {URL: base, Token: file.Key}}
		// A clone of the root has its address and name, so who answers there proves nothing.
		if own.model != "" && own.model == shared.model && !running(home) {
			if candidates = candidates[1:2]; (Gateway{home}).HookHome() != root {
				return endpoint{}, unanswered(home.Profile, base)
			}
		}
	}
	found := endpoint{profile: home.Profile}
	model := cmp.Or(own.model, home.Profile)
	if anyProfile {
		found.profile, model = "", ""
	} else if model == hermeshome.DefaultProfile {
		model = rootModel
	}
	if file.URL == "" {
		found.approvalTimeout = own.approvalTimeout
	}
	failure := noKey(home)
	for _, found.API = range candidates {
		if found.Token == "" {
			continue
		}
		err := found.verify(ctx, model)
		if err == nil {
			return found, nil
		}
		if !problem.Is(failure, codeWrongServer) {
			failure = err
		}
	}
	return endpoint{}, failure
}

func unanswered(profile, url string) error {
	return problem.New(codeWrongServer, "No gateway answers as profile %q at %s", profile, url).
		WithHint("Start that profile's gateway on its own API_SERVER_PORT, or set gateway.multiplex_profiles. hermes_status lists the reachable profiles.")
}

func noKey(home hermeshome.Home) error {
	missing := problem.New(problem.NotConfigured, "Profile %s has no API server key", home.Profile).
		WithHint("Put API_SERVER_KEY=<at least 16 random characters> in %s and %s, or set HERMES_BRIDGE_API_KEY.", home.Path(".env"), restartGateway)
	if home.Profile != hermeshome.DefaultProfile {
		missing.Hint += " Under a multiplexing gateway, also set platforms.api_server.enabled to false in this profile, or Hermes drops its bots."
	}
	return missing
}

// verify asks who answers. With multiplexing off, a gateway ignores the profile in the path.
func (e *endpoint) verify(ctx context.Context, model string) (err error) {
	e.Name = apiName
	if e.URL, err = apiclient.ParseSafeURL("The API server's address", e.URL); err != nil {
		return err
	}
	reply, err := e.call(ctx, probeTime, http.MethodGet, "/v1/models", nil)
	answering := reply.Body.Get("data.0.id").Str
	switch {
	case err != nil:
		return err
	case reply.Status == http.StatusNotFound, reply.OK() && model != "" && answering != model:
		return unanswered(e.profile, e.URL)
	case !reply.OK():
		return refusal(reply)
	}
	return nil
}

func (e endpoint) call(ctx context.Context, limit time.Duration, method, path string, body any) (apiclient.Reply, error) {
	reply, err := e.Call(ctx, limit, method, path, body)
	if problem.Is(err, problem.Unreachable) {
		err = problem.From(err).WithHint(startGateway + " If it is running, restart it to pick up API_SERVER_KEY, which needs 16 characters.")
	}
	return reply, err
}

func refusal(reply apiclient.Reply) error {
	switch {
	case reply.Status == http.StatusUnauthorized:
		return problem.New(problem.Unauthorized, "The gateway refused the API key").
			WithHint("Use the API_SERVER_KEY of that profile's .env; after changing it, " + restartGateway + ".")
	case reply.Status == http.StatusTooManyRequests:
		return problem.New(problem.Busy, "The gateway has too many runs: %s", reply.Complaint()).WithHint("Try again when one has ended.")
	case reply.Status/100 == 3:
		return problem.New(problem.NotConfigured, "The API server's address redirects, and the key is not sent on").WithHint("Set the final address.")
	}
	return problem.New("gateway_error", "The gateway answered %d: %s", reply.Status, reply.Complaint()).WithHint("See `hermes logs`.")
}

// Reachable returns the profiles that can be asked, and why the default one cannot, if so.
func (s Settings) Reachable(ctx context.Context) (profiles []string, defaultErr error) {
	homes := s.Home.Profiles()
	reached := make([]bool, len(homes))
	var probes sync.WaitGroup
	for i, home := range homes {
		probes.Go(func() {
			_, err := s.endpoint(ctx, home.Profile)
			reached[i] = err == nil
		})
	}
	_, defaultErr = s.endpoint(ctx, "")
	probes.Wait()
	for i, home := range homes {
		if reached[i] {
			profiles = append(profiles, home.Profile)
		}
	}
	return profiles, defaultErr
}
