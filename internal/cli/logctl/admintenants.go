package logctl

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/wire"
)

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
			return show(a, cmd, tenant, tenantRows(tenant)...)
		},
	}
	cmd.Flags().StringVar(&logID, "log-id", "", "the `ID` of its log, fixed for ever (default: its name)")
	return cmd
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
			rows := [][]string{{"HASH", "CREATED", "REVOKED", "LABEL"}}
			for _, t := range tokens {
				rows = append(rows, []string{printable.Short(t.TokenHash.String()), moment(&t.CreatedAt), moment(t.RevokedAt), t.Label})
			}
			return show(a, cmd, tokens, rows...)
		},
	}
}

func (a *adminRun) mintCommand() *cobra.Command {
	var label string
	cmd := &cobra.Command{
		Use: "mint TENANT", Short: "Make a token for a tenant, and print it once", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			minted, err := adminPost[wire.MintedToken](a, cmd, wire.NewToken{Label: label}, "tenants", args[0], "tokens")
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Keep this token: the log stores only its hash, %s.\n", printable.Short(minted.TokenHash.String()))
			return show(a, cmd, minted, []string{minted.Token})
		},
	}
	cmd.Flags().StringVar(&label, "label", "", "`TEXT` that says who holds it")
	return cmd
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
