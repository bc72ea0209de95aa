# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w" -tags timetzdata -o /hermes-mcp ./cmd/hermes-mcp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /hermes-mcp /hermes-mcp
USER 1000:1000
EXPOSE 7332
ENTRYPOINT ["/hermes-mcp"]
CMD ["start"]
