package logctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/cli/secretenv"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	// adminTimeout is long because a report of usage reads every tenant's store.
	adminTimeout = 10 * time.Minute
	// maxAdminBytes has room for the list of a million tenants.
	maxAdminBytes = 256 << 20
)

var errNoTenant = errors.New("there is no such tenant: `logctl admin tenants` lists them")

// adminRun is what the subcommands of admin share.
type adminRun struct {
	tokenFile         string
	url, tokenEnv     string
	asJSON, allowHTTP bool
	server            remote.Server
}

func adminCommand() *cobra.Command {
	a := new(adminRun)
	cmd := &cobra.Command{
		Use:   "admin",
		Short: "Manage a running log's tenants, tokens and plans",
		Long:  "Manage a running log's tenants, tokens and plans. logd must run with --admin-token-env or --admin-token-file.",
		Example: `  logctl admin add acme --log-url http://127.0.0.1:8787 --token-env ADMIN_TOKEN
  logctl admin mint acme --label ci --log-url http://127.0.0.1:8787 --token-env ADMIN_TOKEN`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return usageError(cmd, errors.New("name what to do")) },
	}
	flags := cmd.PersistentFlags()
	flags.StringVar(&a.url, "log-url", "", "the server's `URL`")
	flags.StringVar(&a.tokenEnv, "token-env", "", "the `NAME` of the environment variable that holds the admin token")
	flags.StringVar(&a.tokenFile, "token-file", "", "the `FILE` that holds the admin token")
	registerAllowHTTP(flags, &a.allowHTTP)
	flags.BoolVar(&a.asJSON, "json", false, "print the server's answer as JSON")
	cmd.AddCommand(a.tenantsCommand(), a.addCommand(), a.vkeyCommand(), a.planCommand(),
		a.switchCommand("disable", "End a tenant's appends; its proofs stay readable"), a.switchCommand("enable", "Let a disabled tenant append again"),
		a.tokensCommand(), a.mintCommand(), a.revokeCommand(), a.usageCommand(), a.auditCommand())
	for _, sub := range cmd.Commands() {
		sub.PreRunE = a.connect
	}
	return cmd
}

func (a *adminRun) connect(cmd *cobra.Command, _ []string) error {
	if a.url == "" || (a.tokenEnv == "") == (a.tokenFile == "") {
		return usageError(cmd, errors.New("give --log-url and --token-env or --token-file"))
	}
	token, err := secretenv.Read("--token-env", a.tokenEnv, "token")
	if a.tokenFile != "" {
		token, err = secretenv.ReadToken("--token-file", a.tokenFile)
	}
	if err != nil {
		return err
	}
	base, err := serverurl.Canonical(a.url)
	// No call is repeated, since minting twice makes two tokens.
	a.server = remote.Server{Base: base, Token: token, AllowHTTP: a.allowHTTP, Timeout: adminTimeout, MaxBytes: maxAdminBytes, Redirects: remote.Never}
	return err
}

// adminGet reads the route under /admin whose path has the given segments.
func adminGet[Answer any](a *adminRun, cmd *cobra.Command, query url.Values, segments ...string) (Answer, error) {
	return adminCall[Answer](a, cmd, remote.Request{}, query, segments)
}

// adminPost sends body to such a route.
func adminPost[Answer, Body any](a *adminRun, cmd *cobra.Command, body Body, segments ...string) (Answer, error) {
	return adminCall[Answer](a, cmd, remote.Request{JSON: body}, nil, segments)
}

func adminCall[Answer any](a *adminRun, cmd *cobra.Command, request remote.Request, query url.Values, segments []string) (answer Answer, err error) {
	for _, segment := range segments {
		if strings.Trim(segment, ".") == "" || strings.Contains(segment, "/") {
			return answer, fmt.Errorf("%q is no tenant's name or token's hash", segment)
		}
	}
	route := url.URL{Path: "admin/" + strings.Join(segments, "/"), RawQuery: query.Encode()}
	request.Route, request.WithToken = route.String(), true
	answer, err = remote.Ask[Answer](cmd.Context(), a.server, request)
	switch status, message := remote.Status(err), remote.Refusal(err).Error; {
	case status == http.StatusUnauthorized:
		err = errors.New("the log refused the token: give the one that logd's --admin-token-env or --admin-token-file names")
	case message == tenant.ErrUnknown.Error():
		err = errNoTenant
	case status == http.StatusNotFound && (message == "" || message == "not found"):
		err = fmt.Errorf("%s has no admin API: give the server's URL, not a tenant's", a.server.Base)
	}
	return answer, err
}

// show prints an answer as JSON, or else as rows, of which the first may be a heading.
func show[Answer any](a *adminRun, cmd *cobra.Command, answer Answer, rows ...[]string) error {
	if a.asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(answer)
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable.Line(row[i])
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func valueOr[Value uint64 | float64](value *Value, absent string) string {
	if value == nil {
		return absent
	}
	text, _ := json.Marshal(*value) // it came as JSON, which writes a million in full
	return string(text)
}

func moment(t *time.Time) string {
	if t == nil {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

// query leaves out the names whose values are empty.
func query(values map[string]string) url.Values {
	given := url.Values{}
	for name, value := range values {
		if value != "" {
			given.Set(name, value)
		}
	}
	return given
}

func (a *adminRun) usageCommand() *cobra.Command {
	var month, name string
	cmd := &cobra.Command{
		Use: "usage", Short: "Count each tenant's leaves in a month", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := adminGet[wire.UsageReport](a, cmd, query(map[string]string{"month": month, "tenant": name}), "usage")
			if err != nil {
				return err
			}
			rows := [][]string{{"TENANT", "MONTH", "APPENDS", "QUOTA", "LEAVES"}}
			var unread error
			for _, t := range report.Tenants {
				appends, leaves := fmt.Sprint(t.Appends), fmt.Sprint(t.TotalLeaves)
				if t.Error != "" {
					appends, leaves, unread = "?", "?", cmp.Or(unread, fmt.Errorf("tenant %s could not be counted: %s", t.ID, t.Error))
				}
				rows = append(rows, []string{t.ID, t.Month, appends, valueOr(t.Quota, "-"), leaves})
			}
			return cmp.Or(show(a, cmd, report, rows...), unread)
		},
	}
	cmd.Flags().StringVar(&month, "month", "", "the UTC month, as `YYYY-MM` (default: this one)")
	cmd.Flags().StringVar(&name, "tenant", "", "count only the tenant `NAME`")
	return cmd
}

func (a *adminRun) auditCommand() *cobra.Command {
	var name string
	var limit int
	cmd := &cobra.Command{
		Use: "audit", Short: "List administrative actions, newest first", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			audit, err := adminGet[wire.Audit](a, cmd, query(map[string]string{"limit": strconv.Itoa(limit), "tenant": name}), "audit")
			if err != nil {
				return err
			}
			rows := [][]string{{"TIME", "ACTOR", "ACTION", "TENANT", "DETAIL"}}
			for _, e := range audit.Entries {
				detail, err := json.Marshal(e.Detail)
				if err != nil {
					return err
				}
				rows = append(rows, []string{moment(&e.At), e.Actor, e.Action, e.TenantID, string(detail)})
			}
			return show(a, cmd, audit, rows...)
		},
	}
	cmd.Flags().StringVar(&name, "tenant", "", "list only those on the tenant `NAME`")
	cmd.Flags().IntVar(&limit, "limit", 200, "list at most `N`, up to 1,000")
	return cmd
}

func tenantRows(tenants ...wire.Tenant) [][]string {
	rows := [][]string{{"TENANT", "LOG ID", "PLAN", "QUOTA", "RATE", "TOKENS", "DISABLED"}}
	for _, t := range tenants {
		rows = append(rows, []string{t.ID, t.LogID, t.Plan, valueOr(t.Quota, "-"), valueOr(t.Rate, "-"), fmt.Sprint(t.Tokens), moment(t.DisabledAt)})
	}
	return rows
}

func (a *adminRun) tenantsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "tenants", Short: "List the tenants", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			tenants, err := adminGet[[]wire.Tenant](a, cmd, nil, "tenants")
			if err != nil {
				return err
			}
			return show(a, cmd, tenants, tenantRows(tenants...)...)
		},
	}
}

func (a *adminRun) addCommand() *cobra.Command {
	var logID string
	cmd := &cobra.Command{
		Use: "add TENANT", Short: "Add a tenant, with a log of its own at /t/TENANT/", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			tenant, err := adminPost[wire.Tenant](a, cmd, wire.NewTenant{ID: args[0], LogID: logID}, "tenants")
			if err != nil {
				return err
			}
			if err := show(a, cmd, tenant, tenantRows(tenant)...); err != nil || a.asJSON {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "To have a witness take on this tenant and all the others, its operator runs:\n  %s\n", enrolment(a.server.Base, args[0]))
			return err
		},
	}
	cmd.Flags().StringVar(&logID, "log-id", "", "the `ID` of its log, fixed for ever (default: its name)")
	return cmd
}

func enrolment(server *url.URL, tenant string) string {
	base := strings.TrimSuffix(server.String(), "/")
	return "logd witness add --log-url " + printable.ShellWord(base) + " --log-url " + printable.ShellWord(base+"/t/"+tenant) + " --tenants-of " + printable.ShellWord(base)
}

func (a *adminRun) vkeyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "vkey TENANT", Short: "Print a tenant's verifier key, which names its log for verifiers and witnesses", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			tenants, err := adminGet[[]wire.Tenant](a, cmd, nil, "tenants")
			if err != nil {
				return err
			}
			at := slices.IndexFunc(tenants, func(t wire.Tenant) bool { return t.ID == args[0] })
			if at < 0 {
				return errNoTenant
			}
			// The server's key is every tenant's. To ask the tenant would start its tree.
			document, err := remote.Ask[wire.KeyDocument](cmd.Context(), a.server, remote.Request{Route: wire.KeyDocumentPath[1:], Uncached: true})
			if err != nil {
				return err
			}
			if len(document.Keys) == 0 {
				return a.server.BadAnswer(wire.KeyDocumentPath, "it lists no key")
			}
			vkey := document.Keys[0].PublicKey.VerifierKey(tenants[at].LogID)
			return show(a, cmd, map[string]string{"vkey": vkey}, []string{vkey})
		},
	}
}

func (a *adminRun) planCommand() *cobra.Command {
	var quota uint64
	var rate float64
	cmd := &cobra.Command{
		Use: "plan TENANT [free|team|enterprise]", Short: "Set a tenant's limits", Args: cobra.RangeArgs(1, 2),
		Long: "Set a tenant's limits. The plans allow 10,000, 1,000,000 and any number of leaves a month.\n" +
			"A --quota or --rate that was set before and is left out now is dropped.",
		RunE: func(cmd *cobra.Command, args []string) error {
			var plan wire.Plan
			if len(args) == 2 {
				plan.Plan = args[1]
			}
			if cmd.Flags().Changed("quota") {
				plan.Quota = &quota
			}
			if cmd.Flags().Changed("rate") {
				plan.Rate = &rate
			}
			tenant, err := adminPost[wire.Tenant](a, cmd, plan, "tenants", args[0], "plan")
			if err != nil {
				return err
			}
			return show(a, cmd, tenant, tenantRows(tenant)...)
		},
	}
	cmd.Flags().Uint64Var(&quota, "quota", 0, "allow `N` leaves a month instead of the plan's; 0 is no limit")
	cmd.Flags().Float64Var(&rate, "rate", 0, "allow `N` append requests a second instead of logd's --rate-limit; 0 is no limit")
	return cmd
}

func (a *adminRun) switchCommand(verb, short string) *cobra.Command {
	return &cobra.Command{
		Use: verb + " TENANT", Short: short, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			answer, err := adminPost[map[string]string](a, cmd, struct{}{}, "tenants", args[0], verb)
			if err != nil {
				return err
			}
			return show(a, cmd, answer, []string{verb + "d " + args[0]})
		},
	}
}

func (a *adminRun) tokensCommand() *cobra.Command {
	return &cobra.Command{
		Use: "tokens TENANT", Short: "List a tenant's tokens, by their hashes", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			tokens, err := adminGet[[]wire.Token](a, cmd, nil, "tenants", args[0], "tokens")
			if err != nil {
				return err
			}
			rows := [][]string{{"HASH", "CREATED", "REVOKED", "LABEL", "ISSUER KEYS"}}
			for _, t := range tokens {
				rows = append(rows, []string{printable.Short(t.TokenHash.String()), moment(&t.CreatedAt), moment(t.RevokedAt), t.Label, keyNames(t.IssuerKeys)})
			}
			return show(a, cmd, tokens, rows...)
		},
	}
}

func (a *adminRun) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke TENANT HASH", Short: "Revoke the token whose hash begins with HASH", Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			answer, err := adminPost[wire.Revoked](a, cmd, struct{}{}, "tenants", args[0], "tokens", args[1], "revoke")
			if err != nil {
				return err
			}
			if answer.Revoked == 0 {
				return errors.New("nothing was revoked: give the hash of a live token, as `logctl admin tokens` lists it, and not the token itself")
			}
			return show(a, cmd, answer, []string{fmt.Sprint("revoked ", answer.Revoked)})
		},
	}
}
