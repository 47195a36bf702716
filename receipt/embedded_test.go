package receipt_test

import (
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/receipt"
)

func TestAReceiptIsFoundAtAnyOffsetOfAText(t *testing.T) {
	chained := `{"proof": {"proofValue": "u` + strings.Repeat("A", 86) + `"}}`
	for _, signed := range []string{chained, string(custodytest.NewIssuer().SDKReceipt().JSON())} {
		for before := 64<<10 - len(signed); before <= 64<<10; before += 7 {
			if !must(receipt.Embeds(strings.NewReader(strings.Repeat("x", before) + signed))) {
				t.Fatalf("it is not found after %d bytes", before)
			}
		}
	}
	for _, text := range []string{"", `Each has a "proofValue" or a "payloadType".`, "\x00" + chained} {
		if must(receipt.Embeds(strings.NewReader(text))) {
			t.Errorf("one is found in %.60q", text)
		}
	}
}

func FuzzAnchorFile(f *testing.F) {
	f.Add(`{"event_type":"checkpoint","payload":{}}`)
	f.Add(`{"event_type":"rotation","payload":{"credentialSubject":{"action":{"type":"agent.key.rotate"}},"proof":{"proofValue":"u` + strings.Repeat("A", 86) + `"}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if receipt.IsAnchorFile(strings.NewReader(text)) && must(receipt.Embeds(strings.NewReader(text))) && !strings.Contains(text, "credentialSubject") && !strings.Contains(text, `\u`) {
			t.Error("it holds a receipt that is no rotation")
		}
	})
}
