package tools

import (
	"context"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// channelsPerPage is more than the size budget admits, which so decides the page.
const channelsPerPage = 1000

type channelHandlers struct{ store *sessionstore.Store }

func channelTools(store *sessionstore.Store) []Tool {
	return []Tool{define(Tool{
		Name: "channels_list", Title: "List channels", Toolsets: []Toolset{Messaging}, Effect: reads,
		Description: "List the channels, groups and people that Hermes can reach, with the target that names each.",
	}, channelHandlers{store}.list)}
}

type channelArguments struct {
	onPlatform
	fromOffset
}

type channelRow struct {
	Target   string `json:"target"`
	Platform string `json:"platform"`
	Name     string `json:"name"`
	ChatType string `json:"chat_type"`
}

type channelList struct {
	offsetPage
	Channels []channelRow   `json:"channels"`
	Warning  *problem.Error `json:"warning,omitempty"`
}

func (l *channelList) shrink(ratio float64) bool {
	return shrinkList(&l.Channels, &l.offsetPage, ratio)
}

func (h channelHandlers) list(ctx context.Context, in channelArguments) (*channelList, error) {
	channels, warning, err := h.store.Channels(ctx)
	if err != nil {
		return nil, err
	}
	var rows []channelRow
	for _, channel := range channels {
		if in.platform() == "" || strings.EqualFold(in.platform(), channel.Chat.Platform) {
			rows = append(rows, channelRow{channel.Chat.Target(), channel.Chat.Platform, channel.Name, channel.Type})
		}
	}
	list := &channelList{Warning: warning}
	list.Channels, list.offsetPage = pageOf(rows, in.Offset, channelsPerPage)
	return list, nil
}
