package logd

import (
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// These addresses are only parsed.
func TestAWitnesssPasswordNeedsHTTPS(t *testing.T) {
	for address, refused := range map[string]bool{
		"http://log:s3cret@witness.invalid": true, "http://witness.invalid": false,
		"https://log:s3cret@witness.invalid": false, "http://log:s3cret@127.0.0.1:8788": false,
	} {
		policy := checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: "w", URL: address})
		if err := checkPasswords(policy, false); (err != nil) != refused || refused && strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v", address, err)
		}
		if err := checkPasswords(policy, true); err != nil {
			t.Errorf("%s, though allowed: %v", address, err)
		}
	}
}
