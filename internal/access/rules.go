package access

import (
	"cmp"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/apiclient"
	"github.com/hermes-mcp/hermes-mcp/internal/httpserve"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const (
	defaultProfile = "default"
	profileHeader  = "X-Hermes-Profile"
	guessable      = 16
)

// Token admits a caller, as Profile if it has one.
type Token struct {
	digest  httpserve.Digest
	Profile string
	// Short says that it could be guessed.
	Short bool
}

// ID names the token in logs without giving it away.
func (t Token) ID() string { return fmt.Sprintf("token-%x", t.digest[:6]) }

// ParseTokens reads a comma-separated list of token or token:profile. Errors quote no token.
func ParseTokens(list string) (tokens []Token, err error) {
	for i, entry := range strings.Split(list, ",") {
		secret, profile, bound := strings.Cut(strings.TrimSpace(entry), ":")
		token := Token{httpserve.DigestOf(strings.TrimSpace(secret)), normal(profile), len(secret) < guessable}
		switch {
		case secret == "" && !bound:
			continue
		case secret == "" || bound && token.Profile == "" || strings.ContainsAny(strings.TrimSpace(secret), " \t\n"):
			return nil, problem.New(problem.NotConfigured, "Entry %d of BOARD_MCP_TOKENS is malformed", i+1).WithHint("Write TOKEN or TOKEN:PROFILE, with commas between.")
		case strings.HasPrefix(secret, "$"):
			return nil, problem.New(problem.NotConfigured, "Entry %d of BOARD_MCP_TOKENS starts with $", i+1).WithHint("Variables and commands are not expanded here: write the token itself.")
		case slices.ContainsFunc(tokens, func(other Token) bool { return other.digest == token.digest && other != token }):
			return nil, problem.New(problem.NotConfigured, "Entry %d of BOARD_MCP_TOKENS repeats a token with another profile", i+1).WithHint("Give each profile its own token.")
		}
		tokens = append(tokens, token)
	}
	return tokens, nil
}

// Rules decide who an HTTP request is from. They do not change once made.
type Rules struct {
	Tokens []Token
	Policy Policy
	// TrustLoopback admits a direct caller on this machine without a token.
	TrustLoopback bool
	// PublicHosts are the names that the server may be reached by, besides localhost and addresses.
	PublicHosts []string
}

// AdmitNobody reports whether no request can pass.
func (r *Rules) AdmitNobody() bool { return len(r.Tokens) == 0 && !r.TrustLoopback }

// HostName returns the name in a Host header, or in a URL.
func HostName(host string) string {
	if _, rest, isURL := strings.Cut(host, "://"); isURL {
		host, _, _ = strings.Cut(rest, "/")
	}
	return strings.TrimSuffix(normal((&url.URL{Host: strings.TrimSpace(host)}).Hostname()), ".")
}

// Admit returns the caller, or a problem.Unauthorized or problem.Forbidden.
func (r *Rules) Admit(request *http.Request) (Caller, error) {
	if err := r.checkSite(request); err != nil {
		return Caller{}, err
	}
	caller, err := r.identify(request)
	if err != nil {
		return caller, err
	}
	bound := caller.Profile != ""
	caller.Profile = cmp.Or(caller.Profile, normal(request.Header.Get(profileHeader)), defaultProfile)
	grant, known := r.Policy[caller.Profile]
	switch {
	case !known:
		return caller, problem.New(problem.Forbidden, "Profile %.64q is not in the policy", caller.Profile).WithHint("Bind the token to one that is, as TOKEN:PROFILE.")
	case !bound && !grant.boardOnly():
		return caller, problem.New(problem.Forbidden, "Profile %q reaches beyond the board, so it cannot be claimed", caller.Profile).
			WithHint("Use a token that is bound to it, as TOKEN:%s.", caller.Profile)
	}
	caller.grant = &grant
	return caller, nil
}

// checkSite keeps out web pages, which can reach loopback and can point their own names at it.
func (r *Rules) checkSite(request *http.Request) error {
	host := HostName(request.Host)
	if _, err := netip.ParseAddr(host); err != nil && host != "localhost" && !slices.Contains(r.PublicHosts, host) {
		return problem.New(problem.Forbidden, "Host %.100q is not allowed", host).WithHint("Start the server with --public-host NAME.")
	}
	origin := request.Header.Get("Origin")
	if _, site, _ := strings.Cut(origin, "://"); origin != "" && !strings.EqualFold(site, request.Host) && !slices.Contains(r.PublicHosts, HostName(origin)) {
		return problem.New(problem.Forbidden, "Origin %.100q is not allowed", origin).WithHint("Only pages of the server's own hosts may call it.")
	}
	return nil
}

func (r *Rules) identify(request *http.Request) (Caller, error) {
	if r.TrustLoopback && request.Header.Get("Authorization") == "" && isDirect(request) {
		return Caller{ID: "loopback"}, nil
	}
	given, err := httpserve.Bearer(request)
	if err != nil {
		return Caller{}, err
	}
	var found *Token
	for i := range r.Tokens {
		if subtle.ConstantTimeCompare(given[:], r.Tokens[i].digest[:]) == 1 {
			found = &r.Tokens[i]
		}
	}
	if found == nil {
		return Caller{}, httpserve.Unauthorized("invalid token")
	}
	return Caller{ID: found.ID(), Profile: found.Profile}, nil
}

// isDirect reports whether nothing suggests a proxy, behind which every caller has a loopback address.
func isDirect(request *http.Request) bool {
	for name := range request.Header {
		if strings.Contains(name, "Forwarded") || strings.HasSuffix(name, "-Ip") || name == "Via" {
			return false
		}
	}
	peer, _, _ := net.SplitHostPort(request.RemoteAddr)
	return apiclient.IsLoopback(peer) && apiclient.IsLoopback(HostName(request.Host))
}

// StillAdmits reports whether the rules treat a request exactly as earlier ones did.
func (r *Rules) StillAdmits(request *http.Request, as Caller) bool {
	now, err := r.Admit(request)
	return err == nil && reflect.DeepEqual(now, as)
}
