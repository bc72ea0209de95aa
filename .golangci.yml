version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      check-type-assertions: true
    staticcheck:
      dot-import-whitelist: [github.com/hermes-mcp/hermes-mcp/internal/hermestest]
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        text: dot-imports
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
