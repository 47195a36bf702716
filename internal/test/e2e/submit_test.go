package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/receipt"
)

func TestSubmitGoesOnPastATrailThatItsTokenMayNotAddTo(t *testing.T) {
	n := newTenancy(newWorkspace(t), "")
	n.enrol("team")
	mint := func(variable, flags string) {
		words := strings.Fields(n.admin("mint team "+flags, 0))
		n.env = append(n.env, variable+"="+words[len(words)-1])
	}
	ci, laptop := chaintest.New("ci", chaintest.NewKey()).Add(2), chaintest.New("laptop", chaintest.NewKey()).Add(2)
	next, gateway, sdk := chaintest.NewKey(), custodytest.NewIssuer(), custodytest.NewIssuer()
	ci.Key.Write(t, n.dir, "ci.pub")
	laptop.Key.Write(t, n.dir, "laptop.pub")
	next.Write(t, n.dir, "next.pub")
	n.write("gateway.pub", gateway.Key.Public().PEM())
	n.write("sdk.pub", sdk.Key.Public().PEM())
	n.write("ci.jsonl", chaintest.JSONL(ci.Receipts...))
	n.write("laptop.jsonl", chaintest.JSONL(laptop.Receipts...))
	n.write("gateway.json", gateway.SDKReceipt().JSON())
	n.write("sdk.json", sdk.SDKReceipt().JSON())
	mint("CI", "--issuer-key gateway.pub --issuer-key ci.pub")
	all := " gateway.json sdk.json ci.jsonl laptop.jsonl --issuer-key ci.pub --issuer-key laptop.pub --issuer-key gateway.pub --issuer-key sdk.pub" +
		" --log-url " + n.log.url + "/t/team"
	const refusal, remedy = "the log does not let this token add to the trail of key ", "logctl admin mint TENANT --issuer-key FILE"

	n.run("logctl submit --token-env team"+all, 1, "gateway.json: "+refusal, "chain ci, sequence 1: "+refusal, remedy, "2 logged, 0 already logged, 2 refused")
	n.run("logctl submit --token-env CI"+all, 0, "2 logged, 2 already logged")
	n.run("logctl submit"+all, 0, "0 logged, 4 already logged")
	n.run("logctl verify --complete=issuer"+all, 0)

	// A bound token adds to no other trail, not even that of the key which its own is rotated to.
	n.write("ci.jsonl", chaintest.JSONL(ci.Rotate(next).Add(1).Receipts...))
	n.write("laptop.jsonl", chaintest.JSONL(laptop.Add(1).Receipts...))
	n.run("logctl submit --token-env CI"+all, 1, "chain ci, sequence 4: "+refusal, "logged up to sequence 3", "chain laptop, sequence 3: "+refusal)
	mint("NEXT", "--issuer-key next.pub --issuer-key laptop.pub")
	n.run("logctl submit --token-env NEXT"+all, 0, "sequence 1 to 4, 1 new", "sequence 1 to 3, 1 new")
	n.run("logctl verify --complete=issuer"+all, 0)
}

func TestSubmitGoesOnWithAChainWhoseEarlierReceiptsItMayNotEnter(t *testing.T) {
	n := newTenancy(newWorkspace(t), "")
	token, old, next := n.enrol("team"), chaintest.NewKey(), chaintest.NewKey()
	chain := chaintest.New("ci", old).Rotate(next).Add(1)
	old.WriteRotated(t, next.Write(t, n.dir, "ci.pub"))
	n.write("ci.jsonl", chaintest.JSONL(chain.Receipts...))
	slot := receipt.ChainSlots(old.Public().Fingerprint(), chain.ID)(1)
	n.ask("POST /t/team/append", token, fmt.Sprintf(`{"leafHash":"%v","slot":"%v"}`, chain.Receipts[0].Leaf(), slot)).want(200)
	words := strings.Fields(n.admin("mint team --issuer-key ci.pub", 0))
	n.env = append(n.env, "CI="+words[len(words)-1])
	submit := "logctl submit ci.jsonl --issuer-key ci.pub --log-url " + n.log.url + "/t/team --token-env "
	n.run(submit+"CI", 1, "sequence 1 to 2, 1 new)", "sequence 1: the receipt is logged, but the log does not let", "but its rotation is not: the log does not let")
	follower := n.spawn("%s", submit+"team --follow")
	follower.await("already .*sequence 1 to 2, 1 now entered")
	follower.await("following")
	follower.terminate(0)
}
