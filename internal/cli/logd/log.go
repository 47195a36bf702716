package logd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/receiptlog/receiptlog/api"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/cli/steady"
	"github.com/receiptlog/receiptlog/internal/installation/database"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

// service is a log with all that works on it in the background.
type service struct {
	*dataDir
	witnesses   *collect.Collector
	tenants     atomic.Pointer[tenant.Host] // the default log's sequencer reads it too
	stopRotator func()
	now         func() time.Time
}

// runLog serves a log until ctx ends.
func runLog(ctx context.Context, options logOptions, stdout io.Writer, logger *slog.Logger) error {
	// The socket comes first, or a start that fails on it would fix a new log's id.
	socket, err := options.listen.listen(ctx, logger)
	if err != nil {
		return err
	}
	defer socket.Close()
	clock := steady.New(logger)
	if err := clock.CheckStart(options.dataDir); err != nil {
		return err
	}
	s := &service{stopRotator: func() {}, now: clock.Now}
	if s.dataDir, err = openDataDir(ctx, options, tlog.Config{MonthlyQuota: s.quota, Logger: logger, Now: s.now}); err != nil {
		return err
	}
	clock.NoteRun(ctx, options.dataDir)
	if err := s.start(ctx, options, logger); err != nil {
		if ctx.Err() != nil {
			err = nil // a signal came during the start
		}
		return errors.Join(err, s.close(context.WithoutCancel(ctx)))
	}
	handler := api.New(api.Config{
		Log: s.log, Witnesses: s.witnesses, Token: options.token, Open: options.open, HashOnly: options.hashOnly,
		RateLimit: options.rateLimit, Tenants: s.tenants.Load(), AdminToken: options.adminToken, Logger: logger,
	})
	printLogBanner(stdout, socket.url, s, options)
	return socket.serve(ctx, handler, logger, s.close)
}

func (s *service) quota() uint64 {
	if host := s.tenants.Load(); host != nil {
		return host.QuotaOf(database.DefaultLog)
	}
	return 0
}

// start asks the witnesses first: until they have answered, nothing may be signed.
func (s *service) start(ctx context.Context, options logOptions, logger *slog.Logger) (err error) {
	keys := learntKeys{dir: options.dataDir, logger: logger}
	witnessing := collect.Config{Log: s.log, Policy: options.policy, LearnKey: keys.get, Logger: logger}
	if options.policy != nil {
		if s.witnesses, err = collect.Start(ctx, witnessing); err != nil {
			return err
		}
	}
	host, err := tenant.NewHost(ctx, tenant.HostConfig{Database: s.database, Default: s.log, Witnesses: witnessing, Logger: logger, Now: s.now})
	if err != nil {
		return withRemedy(err, options)
	}
	s.tenants.Store(host)
	for _, key := range s.keys {
		host.AddKey(key)
	}
	rotation := &rotator{log: s.log, tenants: host, options: options, logger: logger}
	// Many tenants take long to hand over, and can be served meanwhile.
	first, cancelFirst := context.WithTimeout(ctx, firstStepPatience)
	defer cancelFirst()
	rotation.step(first)
	rotating, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { rotation.run(rotating) })
	s.stopRotator = func() {
		cancel()
		running.Wait()
	}
	return nil
}

func (s *service) close(ctx context.Context) error {
	s.stopRotator()
	var err error
	if host := s.tenants.Load(); host != nil {
		err = host.Close()
	}
	if s.witnesses != nil {
		s.witnesses.Close()
	}
	return errors.Join(err, s.dataDir.close(ctx))
}

func (s *service) describeWitnesses() string {
	if s.witnesses == nil {
		return "none (see --witness and --policy)"
	}
	status := s.witnesses.Status()
	if status.Quorum {
		return fmt.Sprintf("%d, with a quorum", len(status.Witnesses))
	}
	return fmt.Sprintf("%d, with no quorum yet", len(status.Witnesses))
}

func (s *service) describeTenants(options logOptions) string {
	count := s.tenants.Load().Len()
	if options.adminToken == "" {
		return fmt.Sprintf("%d (see --admin-token-env)", count)
	}
	return fmt.Sprintf("%d (see logctl admin)", count)
}

func printLogBanner(stdout io.Writer, url string, s *service, options logOptions) {
	key := s.log.Keys().Current
	_, publicKeyFile := disk.KeyPaths(options.dataDir, keyName)
	appenders, next := "direct loopback clients only (see --token-env and --open)", "logctl submit FILE --log-url "+url
	switch {
	case s.log.Ready() != nil:
		appenders, next = "nobody: the log has stopped signing and only serves reads", "curl "+url+"/ready"
	case options.token != "":
		appenders, next = "holders of the token in $"+options.tokenEnv, next+" --token-env "+options.tokenEnv
	case options.open:
		appenders = "anyone who can reach it"
	case len(s.tenants.Load().Get(database.DefaultLog).Tokens) > 0:
		appenders, next = "holders of a token from logctl admin", next+" --token-env NAME"
	}
	fmt.Fprintf(stdout, `logd is listening on %s
  log id        %s
  key id        %s
  public key    %s
  verifier key  %s
  leaves        %d
  appends from  %s
  witnesses     %s
  tenants       %s
Next: %s
`, url, s.log.ID(), key.ID(), publicKeyFile, key.VerifierKey(s.log.ID()), s.log.View().Tree.Size, appenders, s.describeWitnesses(), s.describeTenants(options), next)
}
