package sessionstore

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Attachment is something other than text that a message carries or names.
// Anyone in a chat can type a note, so a Path proves nothing.
type Attachment struct {
	// Type is "image" for an image part, "media" for a file named in the
	// text, or the type of any other part.
	Type string
	// Kind is what an inbound note calls its file: image, document, voice, audio or video.
	Kind string
	Name string
	Path string
	URL  string
	// Part is the JSON of a part that is neither text nor image.
	Part string
}

// The values of Attachment.Type that this package gives.
const (
	TypeImage = "image"
	TypeMedia = "media"
)

// findAttachments lists a row's other parts, then the files its text names.
func findAttachments(content, text string) []Attachment {
	found := partAttachments(content)
	inline := 0
	for _, note := range inboundNotes(text) {
		// Where Hermes stored a photo inline as well, the two are one attachment.
		for inline < len(found) && !strings.HasPrefix(found[inline].URL, "data:") {
			inline++
		}
		if note.Kind == TypeImage && inline < len(found) {
			found[inline].Kind, found[inline].Path = note.Kind, note.Path
			inline++
		} else {
			found = append(found, note)
		}
	}
	for _, path := range mediaTags(text) {
		found = append(found, Attachment{Type: TypeMedia, Path: path})
	}
	return found
}

func partAttachments(content string) (found []Attachment) {
	members, _ := parts(content)
	for _, part := range members {
		switch kind := part.Get("type").Str; {
		case !part.IsObject() || kind == "text":
		case kind == "image_url" || kind == TypeImage:
			if url := imageURL(part); url != "" {
				found = append(found, Attachment{Type: TypeImage, URL: url})
			}
		default:
			found = append(found, Attachment{Type: kind, Name: part.Get("file.filename").Str, Part: part.Raw})
		}
	}
	return found
}

func imageURL(part gjson.Result) string {
	for _, path := range []string{"image_url.url", "image_url", "url", "source.url"} {
		if url := part.Get(path).Str; url != "" {
			return url
		}
	}
	if data := part.Get("source.data").Str; data != "" {
		return "data:" + part.Get("source.media_type").Str + ";base64," + data
	}
	return ""
}

// inboundNote matches the notes that the gateway puts in place of a file.
var inboundNote = lazyRegexp(`^(?:` +
	`\[Image attached at: (?P<image>[^\n]+?)\](?:\s|$)` +
	`|vision_analyze (?:with|using) image_url: (?P<described>[^\n]+?)(?: ~)?\](?:\s|$)` +
	`|\[The user sent a voice message: (?P<voice>[^\n]+?)(?: \(duration: [^)\n]*\))?\](?:\s|$)` +
	`|\[The user sent an? (?:text )?(?P<kind>document|audio|video)[a-z ]*: '(?P<name>[^\n]*?)'\. ` +
	`[^\n]*?saved at: (?P<file>[^\n]+?)(?:\. (?:Its|Ask) |\.?\](?:\s|$)))`)

var noteOpenings = []string{"[Image attached at: ", "vision_analyze ", "[The user sent a"}

// maxNoteLength bounds the text examined for one note or tag.
const maxNoteLength = 2000

func inboundNotes(text string) (notes []Attachment) {
	var starts []int
	for _, opening := range noteOpenings {
		starts = append(starts, indexAll(text, opening)...)
	}
	slices.Sort(starts)
	for _, start := range starts {
		groups := inboundNote().FindStringSubmatch(Clip(text[start:], maxNoteLength))
		if groups == nil {
			continue
		}
		group := func(name string) string { return groups[inboundNote().SubexpIndex(name)] }
		note := Attachment{Type: TypeMedia, Kind: cmp.Or(group("kind"), TypeImage), Name: group("name")}
		note.Path = cmp.Or(group("image"), group("described"), group("voice"), group("file"))
		if group("voice") != "" {
			note.Kind = "voice"
		}
		notes = append(notes, note)
	}
	return notes
}

func indexAll(text, part string) (offsets []int) {
	for from := 0; ; {
		found := strings.Index(text[from:], part)
		if found < 0 {
			return offsets
		}
		offsets = append(offsets, from+found)
		from += found + len(part)
	}
}

// deliverableExtensions end a bare MEDIA: path, which may hold spaces.
const deliverableExtensions = `png|jpe?g|gif|webp|bmp|tiff|svg|mp[34]|mov|avi|mkv|webm|3gp|m[24]a|wav|ogg|opus|flac|` +
	`pdf|docx?|od[tsp]|rtf|txt|md|epub|xlsx?|[ct]sv|json|xml|ya?ml|km[lz]|geojson|gpx|pptx?|key|` +
	`zip|tar|t?gz|bz2|xz|7z|rar|apk|ipa|html?`

const mediaTag = "MEDIA:"

var (
	// taggedPath matches what follows a tag: a quoted path, a bare one up to a
	// known extension, or a path or URL without spaces.
	taggedPath = lazyRegexp(`^\s*(?:"([^"\n]+)"|'([^'\n]+)'|` + "`([^`\n]+)`" +
		`|((?:~?/|[A-Za-z]:[/\\])[^\n]*?\.(?i:` + deliverableExtensions + `))(?:$|\.(?:\s|$)|[^\pL\pN./\\-])` +
		`|((?:~?/|[A-Za-z]:[/\\]|https?://)\S*[^\s*_.,;)]))`)
	codeSpan = lazyRegexp("(?s)```.*?(?:```|$)|`[^`\n]+`")
)

// mediaTags returns the paths of the MEDIA: tags, in any letter case, outside code.
func mediaTags(text string) (paths []string) {
	var starts []int
	for _, colon := range indexAll(text, ":") {
		if start := colon + 1 - len(mediaTag); start >= 0 && strings.EqualFold(text[start:colon+1], mediaTag) {
			starts = append(starts, start)
		}
	}
	var code [][]int
	if len(starts) > 0 && strings.Contains(text, "`") {
		code = codeSpan().FindAllStringIndex(text, -1)
	}
	for i, start := range starts {
		for len(code) > 0 && code[0][1] <= start {
			code = code[1:]
		}
		if len(code) > 0 && code[0][0] < start {
			continue
		}
		end := len(text)
		if i+1 < len(starts) {
			end = starts[i+1]
		}
		if groups := taggedPath().FindStringSubmatch(Clip(text[start+len(mediaTag):end], maxNoteLength)); groups != nil {
			paths = append(paths, cmp.Or(groups[1:]...))
		}
	}
	return paths
}
