package tools

import (
	"context"
	"slices"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// channelsPerPage is about what the size budget admits.
const channelsPerPage = 400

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
	if platform := in.platform(); platform != "" {
		channels = slices.DeleteFunc(channels, func(c sessionstore.Channel) bool { return !strings.EqualFold(platform, c.Chat.Platform) })
	}
	channels, page := pageOf(channels, in.Offset, channelsPerPage)
	list := &channelList{page, make([]channelRow, len(channels)), warning}
	for i, channel := range channels {
		list.Channels[i] = channelRow{channel.Chat.Target(), channel.Chat.Platform, channel.Name, channel.Type}
	}
	return list, nil
}
