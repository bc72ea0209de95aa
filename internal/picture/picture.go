// Package picture fits images into what MCP clients and models accept.
package picture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // registers its decoder
	"image/jpeg"
	_ "image/png" // registers its decoder
	"io"
	"slices"

	"github.com/disintegration/imaging"
	_ "golang.org/x/image/bmp" // registers its decoder
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // registers its decoder
)

// The largest image that is opened. A small file can declare a huge canvas.
const (
	MaxBytes  = 50 << 20
	MaxPixels = 64_000_000
)

const (
	// scaledSide is the longest side that models use; maxSide is the longest they accept.
	scaledSide  = 1568
	maxSide     = 8000
	minSide     = 32
	jpegQuality = 80
)

var (
	accepted = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
	// decoding admits one decode at a time, since each can take hundreds of megabytes.
	decoding = make(chan struct{}, 1)
)

// Supported reports whether Fit can handle images of this MIME type.
func Supported(mimeType string) bool {
	return slices.Contains(accepted, mimeType) || mimeType == "image/bmp"
}

// Fit returns the image in at most budget bytes: unchanged if it fits, and as
// a scaled JPEG otherwise.
func Fit(ctx context.Context, source io.ReadSeeker, budget int) (mimeType string, data []byte, err error) {
	if _, err := source.Seek(0, io.SeekStart); err != nil {
		return "", nil, err
	}
	if data, err = io.ReadAll(io.LimitReader(source, MaxBytes+1)); err != nil {
		return "", nil, err
	}
	if len(data) > MaxBytes {
		return "", nil, fmt.Errorf("the file is over %d MB", MaxBytes>>20)
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return "", nil, fmt.Errorf("the image is damaged: %w", err)
	}
	if int64(config.Width)*int64(config.Height) > MaxPixels {
		return "", nil, fmt.Errorf("the image is over %d megapixels", MaxPixels/1_000_000)
	}
	mimeType = "image/" + format
	if len(data) <= budget && max(config.Width, config.Height) <= maxSide && slices.Contains(accepted, mimeType) {
		return mimeType, data, nil
	}

	select {
	case decoding <- struct{}{}:
		defer func() { <-decoding }()
	case <-ctx.Done():
		return "", nil, ctx.Err()
	}
	// The new file has no EXIF to say which way is up.
	decoded, err := imaging.Decode(bytes.NewReader(data), imaging.AutoOrientation(true))
	if err != nil {
		return "", nil, fmt.Errorf("the image is damaged: %w", err)
	}
	data, err = shrink(decoded, budget)
	return "image/jpeg", data, err
}

func shrink(source image.Image, budget int) ([]byte, error) {
	for side := scaledSide; side >= minSide; side = side * 3 / 4 {
		source = scale(source, side)
		var encoded bytes.Buffer
		if err := jpeg.Encode(&encoded, source, &jpeg.Options{Quality: jpegQuality}); err != nil {
			return nil, err
		}
		if encoded.Len() <= budget {
			return encoded.Bytes(), nil
		}
	}
	return nil, errors.New("no room is left in this result")
}

// scale draws source on white, since JPEG has no transparency, within a square of the given side.
func scale(source image.Image, side int) image.Image {
	size := source.Bounds().Size()
	if longest := max(size.X, size.Y); longest > side {
		size = image.Pt(max(1, size.X*side/longest), max(1, size.Y*side/longest))
	}
	scaled := image.NewRGBA(image.Rectangle{Max: size})
	draw.Draw(scaled, scaled.Bounds(), image.White, image.Point{}, draw.Src)
	draw.ApproxBiLinear.Scale(scaled, scaled.Bounds(), source, source.Bounds(), draw.Over, nil)
	return scaled
}
