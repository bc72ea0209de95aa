package realhermes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/apiclient"
)

// The invented people and secrets of a Gateway.
const (
	UserID = "1001"
	APIKey = "an-invented-key-0123456789"
)

// Process is a child with its output in a log file.
type Process struct {
	*exec.Cmd
	Log string
}

// Start runs cmd, and waits until port is open.
func Start(cmd *exec.Cmd, log string, port int) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd, log}
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			return p, conn.Close()
		}
	}
	p.Kill()
	output, _ := os.ReadFile(log) // only to explain
	return nil, fmt.Errorf("%v did not open port %d:\n%s", cmd.Args, port, output)
}

// Kill ends the process without warning.
func (p *Process) Kill() {
	if p != nil && p.ProcessState == nil {
		_ = p.Process.Signal(syscall.SIGKILL)
		_ = p.Wait()
	}
}

// FreePort returns a loopback port that nothing listens on now.
func FreePort() int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port //nolint:errcheck // it is a TCP listener
}

// Gateway is `hermes gateway run` with a mock model and a mock Telegram.
type Gateway struct {
	*Process
	Home string
	// Telegram is the mock, whose /_mock routes play the person.
	Telegram apiclient.API
	// Model is the mock that /_mock/requests asks what it was sent.
	Model   apiclient.API
	APIPort int

	mocks []*Process
}

// NewGateway starts the mocks in mocksDir and configures home for them. It does not start Hermes.
func NewGateway(home, mocksDir string) (g *Gateway, err error) {
	g = &Gateway{Home: home, APIPort: FreePort()}
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	for script, api := range map[string]*apiclient.API{"fake_model.py": &g.Model, "fake_telegram.py": &g.Telegram} {
		port := FreePort()
		mock, err := Start(Python(home, filepath.Join(mocksDir, script), fmt.Sprint(port)), filepath.Join(filepath.Dir(home), script+".log"), port)
		if err != nil {
			g.Close()
			return nil, err
		}
		g.mocks, *api = append(g.mocks, mock), apiclient.API{Name: script, URL: fmt.Sprint("http://127.0.0.1:", port)}
	}
	return g, g.Configure(home, "123456", fmt.Sprintf("API_SERVER_KEY=%s\nAPI_SERVER_PORT=%d\n", APIKey, g.APIPort), "")
}

// Configure points a home, or a profile's, at the mocks as the bot with the given id.
func (g *Gateway) Configure(home, botID, moreEnv, moreConfig string) error {
	files := map[string]string{
		"config.yaml": fmt.Sprintf(`model: {provider: custom, default: fake-model, api_key: none, context_length: 200000, base_url: "%[1]s/v1"}
platforms:
  telegram:
    extra: {base_url: "%[2]s/bot", base_file_url: "%[2]s/file/bot"}
approvals: {mode: manual, timeout: 120}
model_catalog: {enabled: false}
curator: {enabled: false}
auxiliary: {title_generation: {enabled: false}}
security: {tirith_enabled: false, allow_lazy_installs: false}
`, g.Model.URL, g.Telegram.URL) + moreConfig,
		// Without a fallback address, never dialled, the adapter asks public DNS for one.
		".env": fmt.Sprintf(`TELEGRAM_BOT_TOKEN=%s:invented
TELEGRAM_ALLOWED_USERS=%[2]s,1002,1003,1004,1005
TELEGRAM_HOME_CHANNEL=%[2]s
HERMES_TELEGRAM_DISABLE_FALLBACK_IPS=1
TELEGRAM_FALLBACK_IPS=233.252.0.1
`, botID, UserID) + moreEnv,
		// Fresh catalogues hold off their downloads.
		"models_dev_cache.json":                `{"none": {"models": {}}}`,
		"cache/openrouter_model_metadata.json": `{"none": {}}`,
	}
	err := os.MkdirAll(filepath.Join(home, "cache"), 0o700)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(home, name), []byte(content), 0o600))
	}
	return err
}

// Start runs the gateway and waits for its API server.
func (g *Gateway) Start() (err error) {
	g.Process, err = Start(Command(g.Home, "gateway", "run"), filepath.Join(filepath.Dir(g.Home), "gateway.log"), g.APIPort)
	return err
}

// Mock calls one of a mock's own routes, with GET if there is no body.
func Mock(api apiclient.API, route string, body any) (apiclient.Reply, error) {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	return api.Call(context.Background(), time.Minute, method, "/_mock/"+route, body)
}

// Close ends the gateway and the mocks.
func (g *Gateway) Close() {
	for _, process := range append(g.mocks, g.Process) {
		process.Kill()
	}
}

// StartDashboard runs `hermes dashboard` for home, with a bare page in place of its web app, and returns its URL.
func StartDashboard(home string) (*Process, string, error) {
	pages, port := filepath.Join(filepath.Dir(home), "pages"), FreePort()
	err := errors.Join(
		os.MkdirAll(filepath.Join(pages, "assets"), 0o700),
		os.WriteFile(filepath.Join(pages, "index.html"), []byte("<html><head></head><body></body></html>"), 0o600),
	)
	if err != nil {
		return nil, "", err
	}
	cmd := Command(home, "dashboard", "--no-open", "--skip-build", "--port", fmt.Sprint(port))
	cmd.Env = append(cmd.Env, "HERMES_WEB_DIST="+pages)
	process, err := Start(cmd, filepath.Join(filepath.Dir(home), "dashboard.log"), port)
	return process, fmt.Sprint("http://127.0.0.1:", port), err
}
