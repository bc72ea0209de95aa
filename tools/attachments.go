package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/gabriel-vasile/mimetype"

	"github.com/hermes-mcp/hermes-mcp/internal/picture"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

const (
	// imageBudget is the raw bytes of a result's images: with base64 and the
	// text, just under the 1 MB that Claude Desktop accepts.
	imageBudget = 700_000
	// attachmentsPerPage keeps each image's share of the budget legible.
	attachmentsPerPage = 10
	// inlineLength is the longest URL or part that is shown whole.
	inlineLength = 2000
)

type attachmentHandlers struct{ store *sessionstore.Store }

func attachmentTools(store *sessionstore.Store) []Tool {
	return []Tool{define(Tool{
		Name: "attachments_fetch", Title: "Fetch attachments", Toolsets: []Toolset{Messaging}, Effect: reads,
		Description: "List the photos, documents, voice notes and other files of one message, and view its images. " +
			"Hermes deletes cached files after 24 hours; available says whether a file is still there.",
	}, attachmentHandlers{store}.fetch)}
}

type attachmentRow struct {
	Type      string          `json:"type"`
	Kind      string          `json:"kind,omitempty"`
	Name      string          `json:"name,omitempty"`
	Path      string          `json:"path,omitempty"`
	URL       string          `json:"url,omitempty"`
	Data      json.RawMessage `json:"data,omitempty"`
	Truncated bool            `json:"truncated,omitempty"`
	MIMEType  string          `json:"mime_type,omitempty"`
	Size      int64           `json:"size,omitempty"`
	Available bool            `json:"available"`
	// Image numbers the image block that shows it, from 1.
	Image int    `json:"image,omitempty"`
	Note  string `json:"note,omitempty"`

	picture *Image
}

type attachmentList struct {
	MessageID string `json:"message_id"`
	offsetPage
	Attachments []attachmentRow `json:"attachments"`
}

func (l *attachmentList) shrink(ratio float64) bool {
	return shrinkList(&l.Attachments, &l.offsetPage, ratio)
}

func (l *attachmentList) images() (images []Image) {
	for _, row := range l.Attachments {
		if row.picture != nil {
			images = append(images, *row.picture)
		}
	}
	return images
}

func (h attachmentHandlers) fetch(ctx context.Context, in getArguments) (*attachmentList, error) {
	all, err := h.store.Attachments(ctx, in.SessionKey, in.MessageID)
	if err != nil {
		return nil, err
	}
	found, page := pageOf(all, in.Offset, attachmentsPerPage)
	list := &attachmentList{in.MessageID, page, make([]attachmentRow, len(found))}

	pictures := make([]io.ReadSeeker, len(found))
	left := 0
	for i, attachment := range found {
		row := &list.Attachments[i]
		*row = describeAttachment(attachment)
		content, err := h.open(attachment, row)
		if err != nil {
			row.Note = err.Error()
			continue
		}
		if closer, ok := content.(io.Closer); ok {
			defer closer.Close()
		}
		if picture.Supported(row.MIMEType) {
			pictures[i] = content
			left++
		}
	}

	budget, shown := imageBudget, 0
	for i, content := range pictures {
		if content == nil {
			continue
		}
		row := &list.Attachments[i]
		mimeType, data, err := picture.Fit(ctx, content, budget/left)
		if left--; err != nil {
			row.Note = "not shown: " + err.Error()
			continue
		}
		budget, shown = budget-len(data), shown+1
		row.Image, row.picture = shown, &Image{mimeType, data}
	}
	return list, ctx.Err()
}

func describeAttachment(a sessionstore.Attachment) attachmentRow {
	row := attachmentRow{Type: a.Type, Kind: a.Kind, Name: a.Name, Path: a.Path, URL: sessionstore.Clip(a.URL, inlineLength)}
	if a.Path != "" {
		row.Name = cmp.Or(a.Name, path.Base(strings.ReplaceAll(a.Path, `\`, "/")))
	}
	if len(row.URL) < len(a.URL) {
		row.Truncated = true
		if header, _, ok := strings.Cut(row.URL, ","); ok && strings.HasPrefix(header, "data:") {
			row.URL = header + ",…"
		}
	}
	if len(a.Part) <= inlineLength && json.Valid([]byte(a.Part)) {
		row.Data = json.RawMessage(a.Part)
	} else if a.Part != "" {
		row.Truncated = true
	}
	return row
}

// open returns an attachment's bytes and notes their type and size in row.
func (h attachmentHandlers) open(a sessionstore.Attachment, row *attachmentRow) (content io.ReadSeeker, err error) {
	switch header, encoded, _ := strings.Cut(a.URL, ","); {
	case strings.HasPrefix(header, "data:") && strings.HasSuffix(header, ";base64"):
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil, errors.New("the inline data is damaged")
		}
		content = bytes.NewReader(data)
	case a.Path != "":
		if content, err = h.store.OpenMedia(a.Path); err != nil {
			return nil, err
		}
	case a.URL != "":
		return nil, errors.New("remote files are not downloaded")
	default:
		return nil, errors.New("the store holds no file for this part")
	}
	// A read error shows as an unknown type and size, and again if the file is an image.
	kind, _ := mimetype.DetectReader(content)
	row.Size, _ = content.Seek(0, io.SeekEnd)
	row.MIMEType, row.Available = kind.String(), true
	return content, nil
}
