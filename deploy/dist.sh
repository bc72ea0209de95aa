#!/usr/bin/env bash
# Builds an archive for each platform, and SHA256SUMS, in dist/. Needs tar and zip.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
version=${version#v}
rm -rf dist
mkdir dist
for platform in {linux,darwin,windows}/{amd64,arm64}; do
  os=${platform%/*} arch=${platform#*/}
  name=hermes-mcp_${version}_${os}_$arch
  mkdir "dist/$name"
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "dist/$name/" ./cmd/hermes-mcp
  cp -R README.md LICENSE CHANGELOG.md docs deploy "dist/$name"
  if [ "$os" = windows ]; then
    (cd dist && zip -qr "$name.zip" "$name")
  else
    tar -C dist -czf "dist/$name.tar.gz" "$name"
  fi
  rm -r "dist/${name:?}"
done
(cd dist && shasum -a 256 hermes-mcp_* > SHA256SUMS)
ls dist
