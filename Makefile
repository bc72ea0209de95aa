.PHONY: build test generate bench check dist

build: ## the binary, as ./hermes-mcp
	CGO_ENABLED=0 go build -trimpath -o hermes-mcp ./cmd/hermes-mcp

test: ## set HERMES_MCP_TEST_HERMES to include the tests against Hermes itself
	go test ./...

generate: ## docs/tools.md and the schema snapshots
	go test ./tools -update

dist: ## release archives and their checksums, in dist/
	deploy/dist.sh

bench:
	go run ./bench

check: ## all that CI runs
	.ci/run
