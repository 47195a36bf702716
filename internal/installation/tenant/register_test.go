package tenant

import (
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/storage"
)

func TestAJournalThatIsNotUnderstoodIsRefused(t *testing.T) {
	const added = `{"version":1,"id":1,"action":"tenant.add","tenantId":"a","detail":{"logId":"a"}}`
	for second, words := range map[string]string{
		`{"version":2,"id":2,"action":"tenant.disable","tenantId":"a"}`: "later release",
		`{"version":1,"id":2,"action":"token.expire","tenantId":"a"}`:   "later release",
		`{"version":1,"id":3,"action":"tenant.disable","tenantId":"a"}`: "damaged",
		`{"version":1,"id":2,`: "damaged",
	} {
		c := new(Register).emptyContents()
		if err := c.read(storage.Record{Key: 1, Value: []byte(added)}); err != nil {
			t.Fatal(err)
		}
		if err := c.read(storage.Record{Key: 2, Value: []byte(second)}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v", second, err)
		}
	}
}

// Earlier releases refuse any version but 1, and ignore the members that they do not know.
func TestOnlyABoundTokenNeedsALaterRelease(t *testing.T) {
	bound := wire.AuditEntry{Detail: wire.AuditDetail{IssuerKeys: []checkpoint.PublicKey{{1}}}}
	if versionFor(wire.AuditEntry{Action: actionAddToken}) != 1 || versionFor(bound) == 1 {
		t.Error("an earlier release would refuse a plain token, or take a bound one for one")
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(`{"version":1,"id":1,"action":"tenant.add","tenantId":"a"}` + "\n" +
		`{"version":1,"id":2,"action":"token.add","tenantId":"a","detail":{"tokenHash":"` + strings.Repeat("0", 64) + `"}}` + "\n" +
		`{"version":1,"id":3,"action":"tenant.plan","tenantId":"a","detail":{"plan":"free","quota":1}}`)
	f.Fuzz(func(t *testing.T, journal string) {
		c := new(Register).emptyContents()
		for i, line := range strings.Split(journal, "\n") {
			if c.read(storage.Record{Key: uint64(i + 1), Value: []byte(line)}) != nil {
				break
			}
		}
		for _, tenant := range c.tenants {
			if tenant.Describe().Tokens > len(c.entries) || tenant.Accepts(journal) {
				t.Errorf("%+v has a token from nowhere", tenant)
			}
		}
	})
}
