package logctl

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/receipt"
)

func (a *adminRun) mintCommand() *cobra.Command {
	var label string
	var keyFiles []string
	cmd := &cobra.Command{
		Use: "mint TENANT", Short: "Make a token for a tenant, and print it once", Args: cobra.ExactArgs(1),
		Long: `Make a token for a tenant, and print it once.

With --issuer-key the token appends only to those keys' trails, and to the first key's when a request
names none. From then on those trails take entries only with such a token, even after it is revoked.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			keys, earlier, err := keysToBind(keyFiles)
			if err != nil {
				return err
			}
			minted, err := adminPost[wire.MintedToken](a, cmd, wire.NewToken{Label: label, IssuerKeys: keys}, "tenants", args[0], "tokens")
			if keys != nil && remote.Status(err) == http.StatusBadRequest && strings.HasSuffix(remote.Refusal(err).Error, `{"label": "<text>"}`) {
				return errors.New("this logd is of a release that has no trails, so it made no token: upgrade it")
			}
			if err != nil {
				return err
			}
			hash := printable.Short(minted.TokenHash.String())
			if !slices.Equal(minted.IssuerKeys, keys) {
				return fmt.Errorf("this server has no trails, and made a token that is bound to no key: revoke it by its hash, %s", hash)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Keep this token: the log stores only its hash, %s.\n", hash)
			if keys != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "It appends only to the trail of each of these issuer keys: %s.\n", keyNames(keys))
			}
			if len(earlier) > 0 {
				fmt.Fprintf(cmd.ErrOrStderr(), "It is not bound to the earlier keys that lie beside them (%s): to log what those signed, mint one with their files too.\n", keyNames(earlier))
			}
			return show(a, cmd, minted, []string{minted.Token})
		},
	}
	cmd.Flags().StringVar(&label, "label", "", "`TEXT` that says who holds it")
	cmd.Flags().StringArrayVar(&keyFiles, "issuer-key", nil, "bind it to the trail of the issuer's public key in `FILE` (repeatable)")
	return cmd
}

// keysToBind returns the keys in the files, in order, and the rotated ones beside them. A binding is
// for good, so those are not bound unless they are named.
func keysToBind(paths []string) (keys, earlier []checkpoint.PublicKey, err error) {
	for _, path := range paths {
		var read receipt.Options
		if err := readIssuers(&read, []string{path}, nil); err != nil {
			return nil, nil, err
		}
		if len(read.IssuerKeys) == 0 {
			return nil, nil, fmt.Errorf("--issuer-key: %s lists only fingerprints, and a trail is named by the key itself: give the issuer's public key", path)
		}
		for _, key := range read.IssuerKeys {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
		earlier = append(earlier, read.EarlierIssuerKeys...)
	}
	if len(keys) > tenant.MaxIssuerKeys {
		return nil, nil, fmt.Errorf("--issuer-key: a token is bound to at most %d keys, not %d: mint one for each issuer", tenant.MaxIssuerKeys, len(keys))
	}
	return keys, slices.DeleteFunc(earlier, func(key checkpoint.PublicKey) bool { return slices.Contains(keys, key) }), nil
}

func keyNames(keys []checkpoint.PublicKey) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = trust.KeyName(key)
	}
	return cmp.Or(strings.Join(names, ", "), "-")
}
