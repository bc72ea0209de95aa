package gatewayclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/companion"
	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The routes that a message can take.
const (
	RouteCompanion = "companion"
	RouteCLI       = "cli"
)

const (
	cliSendTime = 45 * time.Second
	maxKeys     = 4096
	// unsplitLength is the longest text that surely goes as one message, and so fails as a whole.
	unsplitLength = 1000
	codeFailed    = "send_failed"
)

// Message is something to send.
type Message struct {
	// Target is the destination as the caller wrote it, which a repeat must match.
	Target string
	// Chat has no ID for the platform's home channel, where only Hermes knows which that is.
	Chat  chatscope.Chat
	Text  string
	Files []companion.File
	// Profile names the bot, if a multiplexing gateway holds the chat for another profile.
	Profile string
	// MirrorSession is the session, if any, whose transcript should show the message.
	MirrorSession string
	// Key makes a repeat return the first outcome.
	Key string
}

// Delivery describes a message that was sent.
type Delivery struct {
	Chat      chatscope.Chat
	Route     string
	MessageID string
	Mirrored  bool
	// Replayed says that an earlier call with the same key did the sending.
	Replayed bool
	Note     string
	Warnings []string
}

// Sender sends through the gateway's live adapters, or else with `hermes send`.
type Sender struct {
	gateway Gateway
	cli     hermeshome.CLI

	mu   sync.Mutex
	keys *simplelru.LRU[string, *attempt]
}

type attempt struct {
	digest   string
	done     chan struct{}
	delivery Delivery
	err      error
}

// NewSender returns a Sender for the home of cli.
func NewSender(cli hermeshome.CLI) *Sender {
	keys, _ := simplelru.NewLRU[string, *attempt](maxKeys, nil) // the size is valid
	return &Sender{gateway: Gateway{cli.Home}, cli: cli, keys: keys}
}

// HomeChannel returns a platform's home channel, if the companion can say.
func (s *Sender) HomeChannel(ctx context.Context, platform string) (chatscope.Chat, bool) {
	link := s.gateway.link()
	hello, _ := link.Hello(ctx) // without it, none is known
	home, ok := hello.HomeChannels[platform]
	return chatscope.Chat{Platform: platform, ID: home.ChatID, ThreadID: home.ThreadID}, ok && link.profile == ""
}

// Send delivers a message at most once.
func (s *Sender) Send(ctx context.Context, message Message) (Delivery, error) {
	digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %v", message.Target, message.Text, message.Files)))
	if message.Key == "" {
		return s.route(ctx, message, digest)
	}
	s.mu.Lock()
	first, repeated := s.keys.Get(message.Key)
	if !repeated {
		first = &attempt{digest: digest, done: make(chan struct{})}
		s.keys.Add(message.Key, first)
		// The send outlives a client that gives up, so that its retry learns the outcome.
		go s.attempt(context.WithoutCancel(ctx), message, first)
	}
	s.mu.Unlock()
	if first.digest != digest {
		return Delivery{}, keyConflict()
	}
	select {
	case <-first.done:
	case <-ctx.Done():
		return Delivery{}, unknownOutcome(ctx.Err())
	}
	delivery := first.delivery
	delivery.Replayed = delivery.Replayed || repeated
	return delivery, first.err
}

func (s *Sender) attempt(ctx context.Context, message Message, a *attempt) {
	defer close(a.done)
	a.delivery, a.err = s.route(ctx, message, a.digest)
	if a.err != nil && !problem.Is(a.err, problem.OutcomeUnknown) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.keys.Remove(message.Key)
	}
}

func keyConflict() error {
	return problem.New(problem.IdempotencyConflict, "This idempotency_key was used for another message; nothing was sent").
		WithHint("Use a new key for each message.")
}

func unknownOutcome(cause any) error {
	return problem.New(problem.OutcomeUnknown, "The message may have been delivered, in whole or in part: %v", cause).
		WithHint("Look at the chat before you send it again.")
}

func (s *Sender) route(ctx context.Context, message Message, digest string) (Delivery, error) {
	if message.Chat.ID == "" {
		return s.runCLI(ctx, message)
	}
	link := s.gateway.link()
	request := companion.Message{
		Profile: cmp.Or(link.profile, message.Profile), Platform: message.Chat.Platform, ChatID: message.Chat.ID, ThreadID: message.Chat.ThreadID,
		Text: message.Text, Files: message.Files, Key: message.Key, Digest: digest,
	}
	// Another home's gateway does not write to our store.
	if link.profile == "" {
		request.MirrorSession, request.MirrorText = message.MirrorSession, cmp.Or(message.Text, "[Sent an attachment]")
	}
	// Only `hermes send` turns a Slack user into a direct chat.
	if message.Chat.Platform == "slack" && strings.ContainsAny(message.Chat.ID[:1], "U@") {
		return s.runCLI(ctx, message)
	}
	receipt, err := link.Send(ctx, request)
	switch {
	case errors.Is(err, companion.ErrAbsent), errors.Is(err, companion.ErrRefused), receipt.Status == companion.Unavailable:
		return s.runCLI(ctx, message)
	case err != nil:
		return Delivery{}, unknownOutcome(err)
	case receipt.Status == companion.KeyConflict:
		return Delivery{}, keyConflict()
	case receipt.Status == companion.Failed:
		return Delivery{}, sendFailed(receipt.Error)
	case receipt.Status != companion.Sent:
		return Delivery{}, unknownOutcome(receipt.Error)
	}
	delivery := Delivery{Chat: message.Chat, Route: RouteCompanion, MessageID: receipt.MessageID, Mirrored: receipt.Mirrored, Replayed: receipt.Replayed}
	if receipt.LeftThread {
		delivery.Chat.ThreadID, delivery.Warnings = "", []string{"The thread does not exist, so Hermes posted to the chat itself."}
	}
	return delivery, nil
}

func sendFailed(cause string) error {
	return problem.New(codeFailed, "Send failed: %s", cause).WithHint("Check the target with channels_list, and the platform with hermes_status.")
}

// mediaTag matches whatever `hermes send` could take for a file to attach.
// Python's case folding and spaces are wider than Go's.
var mediaTag = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("(?i)med[iıİ]a:[\\s\\pZ\\pC]*(?:[`\"'~/\\\\]|\\pL:[/\\\\])")
})

func (s *Sender) runCLI(ctx context.Context, message Message) (Delivery, error) {
	const needsCompanion = "It can be sent through the running gateway's companion; hermes_status shows how."
	chat, delivery, text := message.Chat, Delivery{Chat: message.Chat, Route: RouteCLI}, message.Text
	target := chat.Target()
	if parsed, ok := chatscope.ParseID(chat.Platform, strings.TrimPrefix(target, chat.Platform+":")); chat.ID != "" && (!ok || parsed.Target() != target) {
		return delivery, problem.New(CodeNoCompanion, "`hermes send` would deliver a message for %s to the home channel; nothing was sent", target).
			WithHint(needsCompanion)
	}
	// Hermes strips these directives first, which can join a tag together.
	if mediaTag().MatchString(text) || mediaTag().MatchString(strings.NewReplacer("[[as_document]]", "", "[[audio_as_voice]]", "").Replace(text)) {
		return delivery, problem.New(CodeNoCompanion, "`hermes send` would attach the file named after MEDIA: in the text; nothing was sent").
			WithHint("Reword it, and pass files as attachments. " + needsCompanion)
	}
	for _, file := range message.Files {
		if strings.ContainsAny(file.Path, "\"`\n") {
			return delivery, problem.New(CodeNoCompanion, "`hermes send` cannot attach %q", file.Path).WithHint("Rename it. " + needsCompanion)
		}
		text += "\nMEDIA:\"" + file.Path + `"`
	}
	cli, err := s.cli, error(nil)
	if message.Profile != "" {
		if cli.Home, err = cli.Home.WithProfile(message.Profile); err != nil {
			return delivery, err
		}
	}
	output, err := cli.Run(ctx, cliSendTime, text, "send", "--to="+target, "--json", "--file", "-")
	if err != nil {
		return delivery, err
	}
	return delivery.completed(output, len(message.Files) > 0 || utf8.RuneCountInString(text) > unsplitLength)
}

func (d Delivery) completed(output hermeshome.Output, inParts bool) (Delivery, error) {
	const usageError = 2
	result := output.JSON()
	switch failure := result.Get("error").String(); {
	case failure != "" && inParts, strings.Contains(strings.ToLower(failure), "timed out"), strings.Contains(strings.ToLower(failure), "timeout"):
		return d, unknownOutcome(failure)
	case failure != "":
		return d, sendFailed(failure)
	case output.Status == usageError:
		return d, problem.New(codeFailed, "Send failed: %s", output.Complaint()).WithHint("Check that `hermes send --help` works; older releases lack it.")
	case !result.Get("success").Bool():
		return d, unknownOutcome(output.Complaint())
	}
	if id := result.Get("chat_id").String(); id != "" && id != d.Chat.ID {
		d.Chat = chatscope.Chat{Platform: d.Chat.Platform, ID: id, ThreadID: d.Chat.ThreadID}
	}
	d.MessageID, d.Mirrored, d.Note = result.Get("message_id").String(), result.Get("mirrored").Bool(), result.Get("note").Str
	for _, warning := range result.Get("warnings").Array() {
		d.Warnings = append(d.Warnings, warning.String())
	}
	return d, nil
}
