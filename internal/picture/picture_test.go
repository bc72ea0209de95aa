package picture

import (
	"bytes"
	"image"
	"image/gif"
	"image/jpeg"
	"slices"
	"strings"
	"testing"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

func TestScaledPhotoStaysUpright(t *testing.T) {
	var photo bytes.Buffer
	Must(t, jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 3000, 1500)), nil))
	// An EXIF block with one tag: orientation 6, a quarter turn.
	const exif = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	_, data, err := Fit(t.Context(), bytes.NewReader(slices.Insert(photo.Bytes(), 2, []byte(exif)...)), photo.Len()-1)
	Must(t, err)
	config, err := jpeg.DecodeConfig(bytes.NewReader(data))
	Must(t, err)
	Equal(t, "size", image.Pt(config.Width, config.Height), image.Pt(scaledSide/2, scaledSide))
}

func TestImagesPastALimitAreRefused(t *testing.T) {
	var small bytes.Buffer
	Must(t, gif.Encode(&small, image.NewGray(image.Rect(0, 0, 1, 1)), nil))
	huge := slices.Replace(small.Bytes(), 6, 10, 0x41, 0x1f, 0x40, 0x1f) // 8001 by 8000
	for cause, content := range map[string]string{"megapixels": string(huge), "50 MB": strings.Repeat("x", MaxBytes+1), "damaged": "GIF89a"} {
		_, _, err := Fit(t.Context(), strings.NewReader(content), 1000)
		Contains(t, err.Error(), cause)
	}
}
