//go:build !linux

package realhermes

import "errors"

func rerunIsolated() error { return errors.New("network namespaces need Linux") }

func raiseLoopback() error { return nil }
