package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/receiptlog/receiptlog/internal/test/pgtest"
)

var composeSettings = []string{"LOG_ID=example.com/receipts", "DB_PASSWORD=password", "LOG_TOKEN=log-token", "ADMIN_TOKEN=admin-token"}

type composeService struct {
	Command     []string
	Environment map[string]string
	NetworkMode string `yaml:"network_mode"`
	Volumes     []struct{ Source, Target string }
}

// composeConfig has Compose resolve deploy/compose.yaml, which needs no Docker engine.
func (w *workspace) composeConfig(settings []string) *process {
	compose := programOrSkip(w.t, "docker-compose")
	w.write("compose.yaml", []byte(shippedFile(w.t, "deploy/compose.yaml")))
	w.write(".env", []byte(strings.Join(settings, "\n")))
	return w.spawn("env -i HOME=%s DOCKER_HOST=unix://no-engine.sock %s config --output resolved.yaml", w.dir, compose)
}

func TestComposeHasNoDefaultSecrets(t *testing.T) {
	w := newWorkspace(t)
	for i, setting := range composeSettings {
		name, _, _ := strings.Cut(setting, "=")
		w.composeConfig(slices.Delete(slices.Clone(composeSettings), i, i+1)).wait(1, name)
	}
}

// composeScene runs the services as local processes, each with the image's environment and its own.
type composeScene struct {
	*workspace
	services map[string]composeService
	local    *strings.Replacer // from the containers' addresses to this test's
}

func newComposeScene(t *testing.T) *composeScene {
	s := &composeScene{workspace: newWorkspace(t)}
	s.composeConfig(composeSettings).wait(0)
	var resolved struct{ Services map[string]composeService }
	check(t, yaml.Unmarshal(s.read("resolved.yaml"), &resolved))
	s.services = resolved.Services
	if mode := s.services["log"].NetworkMode; mode == "" || mode != s.services["witness"].NetworkMode {
		t.Fatal("the log and the witness share no loopback")
	}
	db := s.services["db"].Environment
	if s.services["log"].Environment["PGPASSWORD"] != db["POSTGRES_PASSWORD"] {
		t.Fatal("the log does not have the database's password")
	}
	log, witness := reservedAddress(t), reservedAddress(t)
	s.local = strings.NewReplacer("127.0.0.1:8787", log, ":8787", log, "127.0.0.1:8788", witness, ":8788", witness,
		fmt.Sprintf("postgres://%s@db:5432/%[1]s", db["POSTGRES_USER"]), pgtest.Start(t).URL())
	return s
}

func (s *composeScene) up(name string) *process {
	s.t.Helper()
	service, container := s.services[name], *s.workspace
	var variables []string
	for _, line := range regexp.MustCompile(`(?m)^ENV (.*)`).FindAllStringSubmatch(shippedFile(s.t, "Dockerfile"), -1) {
		variables = append(variables, strings.Fields(line[1])...)
	}
	for key, value := range service.Environment {
		variables = append(variables, key+"="+value)
	}
	volume := service.Volumes[0]
	check(s.t, os.MkdirAll(s.path(volume.Source), 0o755))
	container.env = slices.Clone(s.env)
	for _, variable := range variables {
		container.env = append(container.env, strings.Replace(s.local.Replace(variable), "="+volume.Target, "="+s.path(volume.Source), 1))
	}
	p := container.spawn("logd %s", strings.Join(service.Command, " "))
	p.url = p.await(`(?s)listening on (\S+).*Next: `)
	return p
}

func TestComposeServicesWitnessAReceiptAcrossARestart(t *testing.T) {
	s := newComposeScene(t)
	s.env = append(s.env, "TOKEN=log-token")
	s.write("receipt.json", []byte(shippedFile(t, "examples/receipt.json")))
	s.write("issuer.pub", []byte(shippedFile(t, "examples/issuer.pub")))
	witness, log := s.up("witness"), s.up("log")
	s.write("policy", []byte("witness w "+witness.await(witnessdPolicyLine)+"\nquorum w\n"))
	flags := " receipt.json --issuer-key issuer.pub --log-id example.com/receipts --log-url " + log.url

	log.wantRefusal("/append", `{"leaf":"a"}`, http.StatusUnauthorized, "unauthorized")
	eventually(t, "the witness cosigns", func() bool { return log.witnessStatus().Quorum })
	s.run("logctl submit --token-env TOKEN --witnessed"+flags, 0)
	log.stop()
	witness.stop()

	s.up("witness")
	s.up("log")
	s.run("logctl verify --policy policy"+flags, 0, "RESULT: VERIFIED")
	if s.has("log/log.db") || !s.has("log/log.key") || !s.has("witness/witness.key") {
		t.Error("the leaves belong in PostgreSQL, and the keys in the volumes")
	}
}
