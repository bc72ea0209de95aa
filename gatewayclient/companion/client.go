// Package companion holds the Python hook that runs inside the Hermes gateway,
// its installer, and the client that talks to it. hook/handler.py defines the protocol.
package companion

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
)

// Protocol is the version that this client and the embedded hook speak.
const Protocol = 1

// How long the hook may take: a little over its own limits.
const (
	lookTime   = 3 * time.Second
	answerTime = 20 * time.Second
	sendTime   = 48 * time.Second
)

// The failures after which the gateway is known to have done nothing.
var (
	ErrAbsent  = errors.New("the companion is not running")
	ErrRefused = errors.New("the companion refused")
)

// Client talks to the companion of one home's gateway. It holds no connection.
type Client struct{ Home hermeshome.Home }

func socketPath(home hermeshome.Home) string { return home.Path("hermes-mcp", "companion.sock") }

// Hello describes a running companion.
type Hello struct {
	Protocol int `json:"protocol"`
	// Platforms lists the live adapters by profile; "" is the gateway's own.
	Platforms    map[string][]string `json:"platforms"`
	HomeChannels map[string]struct {
		ChatID   string `json:"chat_id"`
		ThreadID string `json:"thread_id"`
	} `json:"home_channels"`
	// Found says which of the Hermes internals that it relies on exist.
	Found map[string]bool `json:"found"`
}

// Request is an approval that Hermes is waiting on.
type Request struct {
	ID             string `json:"id"`
	SessionKey     string `json:"session_key"`
	Command        string `json:"command"`
	Description    string `json:"description"`
	AllowPermanent bool   `json:"allow_permanent"`
	// HidesCode says that redaction took shell syntax out of Command.
	HidesCode bool    `json:"hides_code"`
	CreatedAt float64 `json:"created_at"`
	ExpiresAt float64 `json:"expires_at"`
}

// Snapshot is the state of a gateway's approvals.
type Snapshot struct {
	// Boot differs for each run of the gateway, and Version rises within one.
	Boot    string    `json:"boot"`
	Version int64     `json:"version"`
	Open    []Request `json:"open"`
	// Closed holds the latest to end, by id.
	Closed map[string]struct {
		SessionKey string `json:"session_key"`
		Outcome    string `json:"outcome"`
	} `json:"closed"`
	// Answered says that the Answer call which got this snapshot decided the approval.
	Answered bool `json:"answered"`
}

// Message is something to send.
type Message struct {
	Profile  string `json:"profile"`
	Platform string `json:"platform"`
	ChatID   string `json:"chat_id"`
	ThreadID string `json:"thread_id"`
	Text     string `json:"text"`
	Files    []File `json:"files,omitempty"`
	// MirrorSession, if set, gets MirrorText added to its transcript.
	MirrorSession string `json:"mirror_session"`
	MirrorText    string `json:"mirror_text"`
	// Key makes a repeat with the same Digest return the first Receipt.
	Key    string `json:"key"`
	Digest string `json:"digest"`
}

// File is an attachment.
type File struct {
	Path  string `json:"path"`
	Image bool   `json:"image"`
}

// The values of Receipt.Status. Any other means that the outcome is unknown.
const (
	Sent        = "sent"
	Unavailable = "unavailable"
	Failed      = "failed"
	KeyConflict = "key_conflict"
)

// Receipt says what became of a Message.
type Receipt struct {
	Status    string `json:"status"`
	MessageID string `json:"message_id"`
	Error     string `json:"error"`
	Mirrored  bool   `json:"mirrored"`
	Replayed  bool   `json:"replayed"`
	// LeftThread says that the thread is gone, and Hermes posted to the chat itself.
	LeftThread bool `json:"left_thread"`
}

type envelope struct {
	Op       string `json:"op"`
	Protocol int    `json:"protocol"`
	ID       string `json:"id,omitempty"`
	Choice   string `json:"choice,omitempty"`
	Reason   string `json:"reason,omitempty"`
	*Message
}

// Hello asks what the companion can do.
func (c Client) Hello(ctx context.Context) (Hello, error) {
	return call[Hello](ctx, c, lookTime, envelope{Op: "hello"})
}

// List returns the approvals as they are now.
func (c Client) List(ctx context.Context) (Snapshot, error) {
	return call[Snapshot](ctx, c, lookTime, envelope{Op: "list"})
}

// Answer gives one approval Hermes's choice of "once", "always" or "deny".
func (c Client) Answer(ctx context.Context, id, choice, reason string) (Snapshot, error) {
	return call[Snapshot](ctx, c, answerTime, envelope{Op: "answer", ID: id, Choice: choice, Reason: reason})
}

// Send sends through a live adapter.
func (c Client) Send(ctx context.Context, message Message) (Receipt, error) {
	return call[Receipt](ctx, c, sendTime, envelope{Op: "send", Message: &message})
}

// Watch passes on the approvals now and at each change, until ctx or the connection ends.
func (c Client) Watch(ctx context.Context, changed func(Snapshot)) error {
	return exchange(ctx, c, envelope{Op: "watch"}, func(snapshot Snapshot) bool {
		changed(snapshot)
		return true
	})
}

func call[T any](ctx context.Context, c Client, limit time.Duration, request envelope) (reply T, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err = exchange(ctx, c, request, func(first T) bool {
		reply = first
		return false
	})
	return reply, err
}

func exchange[T any](ctx context.Context, c Client, request envelope, receive func(T) (more bool)) error {
	path := socketPath(c.Home)
	// Where the path is too long for a socket, it links to a shorter one.
	if target, err := os.Readlink(path); err == nil {
		path = target
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return errors.Join(ErrAbsent, ctx.Err())
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	request.Protocol = Protocol
	encoder := json.NewEncoder(conn)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(request) // a refusal can close the connection first, and is read below
	for lines := bufio.NewReader(conn); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return errors.Join(err, ctx.Err())
		}
		if refusal := gjson.GetBytes(line, "refused"); refusal.Exists() {
			return fmt.Errorf("%w: %s", ErrRefused, refusal.Str)
		}
		var reply T
		if err := json.Unmarshal(line, &reply); err != nil || !receive(reply) {
			return err
		}
	}
}
