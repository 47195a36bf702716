package logctl

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// keyforms FILE NAME writes the key as NAME.hex and, after another key, in NAME.jwks. $NAME is its hex.
func keyForms(ts *testscript.TestScript, _ bool, args []string) {
	key, err := disk.ReadPublicKey(ts.MkAbs(args[0]))
	ts.Check(err)
	jwk := func(key checkpoint.PublicKey) string {
		return fmt.Sprintf(`{"kty":"OKP","crv":"Ed25519","x":%q}`, base64.RawURLEncoding.EncodeToString(key[:]))
	}
	ts.Setenv(args[1], hex.EncodeToString(key[:]))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]+".hex"), fmt.Appendf(nil, "%x\n", key[:]), 0o600))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]+".jwks"), fmt.Appendf(nil, `{"keys":[%s,%s]}`, jwk(checkpoint.GenerateKey().Public()), jwk(key)), 0o600))
}
