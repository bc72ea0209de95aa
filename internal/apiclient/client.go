// Package apiclient calls JSON APIs with a secret. The secret never travels
// through a redirect, nothing is retried,
// and an error says whether the server can have acted.
package apiclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const maxReplyBytes = 64 << 20

var errLongReply = fmt.Errorf("its reply is over %d MiB", maxReplyBytes>>20)

// The transport has no proxy. It drops idle connections before any server does,
// since a write on one that was just closed has an unknown outcome.
var client = &http.Client{
	Transport:     &http.Transport{IdleConnTimeout: 2 * time.Second, MaxIdleConnsPerHost: 8},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// API is a server, and the bearer token that it takes.
type API struct {
	// Name is what errors call the server.
	Name  string
	URL   string
	Token string
}

// IsLoopback reports whether host, without a port, can only be this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return strings.EqualFold(host, "localhost") || err == nil && address.Unmap().IsLoopback()
}

// ParseURL checks the base URL that a setting gives. Errors do not repeat it, as it may hold a password.
func ParseURL(setting, text string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" ||
		parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "" {
		return nil, problem.New(problem.NotConfigured, "%s is not a usable URL", setting).
			WithHint("Write it as http://127.0.0.1:PORT or https://HOST, without a password or query.")
	}
	return parsed, nil
}

// ParseSafeURL is ParseURL that refuses plain HTTP beyond this machine.
func ParseSafeURL(setting, text string) (string, error) {
	parsed, err := ParseURL(setting, text)
	if err != nil {
		return "", err
	}
	if parsed.Scheme == "http" && !IsLoopback(parsed.Hostname()) {
		return "", problem.New(problem.NotConfigured, "%s would send a key to %s unencrypted", setting, parsed.Hostname()).
			WithHint("Use an https URL, or 127.0.0.1 through an SSH tunnel.")
	}
	return parsed.String(), nil
}

// Reply is a server's answer, of any status.
type Reply struct {
	Status int
	Body   gjson.Result
	// Text is the body as it came, without the token.
	Text string
}

// OK reports whether the status is a success.
func (r Reply) OK() bool { return r.Status/100 == 2 }

// Complaint returns the reason in a failed reply, in whichever shape it came.
func (r Reply) Complaint() string {
	text := cmp.Or(r.Body.Get("error.message").Str, r.Body.Get("error").Str, r.Body.Get("detail").String(), strings.TrimSpace(r.Text))
	return strings.ToValidUTF8(cmp.Or(text[:min(len(text), 500)], http.StatusText(r.Status)), "")
}

// Call sends body, if not nil, as JSON. An error has the code problem.OutcomeUnknown
// if a write may have reached the server, and problem.Unreachable otherwise.
func (a API) Call(ctx context.Context, limit time.Duration, method, path string, body any) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	response, err := a.Open(ctx, method, path, body)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	if len(content) > maxReplyBytes { // a part would parse as if it were the whole
		err = errLongReply
	}
	if err != nil {
		return Reply{}, a.failure(method, true, err)
	}
	reply := Reply{Status: response.StatusCode, Text: string(content)}
	if !reply.OK() && a.Token != "" {
		reply.Text = strings.ReplaceAll(reply.Text, a.Token, "***")
	}
	reply.Body = gjson.Parse(reply.Text)
	return reply, nil
}

// Open is Call for a stream, which the caller must close.
func (a API) Open(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// A read is tried again if a kept connection has died, and only its last try counts.
		GetConn: func(string) {
			if method == http.MethodGet {
				sent.Store(false)
			}
		},
		WroteHeaders: func() { sent.Store(true) },
	})
	request, err := http.NewRequestWithContext(ctx, method, a.URL+path, &content)
	if err != nil {
		return nil, err
	}
	if a.Token != "" {
		request.Header.Set("Authorization", "Bearer "+a.Token)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, a.failure(method, sent.Load(), err)
	}
	return response, nil
}

// CodeNoAnswer is the problem code of a read that reached the server but got no answer.
const CodeNoAnswer = "no_answer"

func (a API) failure(method string, sent bool, err error) error {
	if wrapped, ok := err.(*url.Error); ok { //nolint:errorlint // only the outer layer repeats the URL
		err = wrapped.Err
	}
	switch {
	case !sent:
		return problem.New(problem.Unreachable, "Cannot reach %s at %s: %v", a.Name, a.URL, err).WithHint("Start it, or check its address.")
	case method == http.MethodGet && errors.Is(err, errLongReply):
		return problem.New(CodeNoAnswer, "Cannot use %s at %s: %v", a.Name, a.URL, err).WithHint("Ask for less, as by starting a new session.")
	case method == http.MethodGet:
		return problem.New(CodeNoAnswer, "No answer from %s at %s: %v", a.Name, a.URL, err).WithHint("Try again.")
	}
	return problem.New(problem.OutcomeUnknown, "No answer from %s at %s: %v", a.Name, a.URL, err).
		WithHint("It may have acted. Look before you try again.")
}
