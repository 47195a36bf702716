package agentreceipts

import (
	"fmt"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// container is a list, an export or a table, with what it says beside its receipts.
// Its reader fills it in as late as the end, so it is judged after the whole read.
type container struct {
	unsigned
	// chainID is the chain that an export claims to hold, and undefined for any other.
	chainID jsjson.Value
}

// about returns the unsigned content that concerns a chain with receipts in it.
func (in *container) about(chainID string) unsigned {
	u := in.unsigned
	if claimed := in.chainID; claimed.Exists() && (!claimed.IsString() || claimed.Text() != chainID) {
		u.contradicting.add(fmt.Sprintf("the export's chainId (%s)", format.Excerpt(claimed.String())))
	}
	return u
}

// readWrapper notes what an export of held receipts says around them.
func (in *container) readWrapper(wrapper jsjson.Value, held int64) {
	in.chainID = wrapper.Get("chainId")
	count := wrapper.Get("count")
	if claimed, ok := count.Int(); count.Exists() && (!ok || claimed != held) {
		in.contradicting.add(fmt.Sprintf("the export's count (%s, but it holds %d)", format.Excerpt(count.String()), held))
	}
	in.uncovered.addPaths("the export's member %s", undefinedMembers(wrapper, func(m jsjson.Member) bool {
		switch m.Name {
		case "chainId", "count":
			return true
		case "exportedAt":
			return m.Value.IsString()
		case "receipts": // the scanner has taken them out
			return m.Value.IsArray() && m.Value.Len() == 0 || m.Value.IsNull()
		}
		return false
	}))
}

// placement says that a container holds receipts of a chain.
type placement struct {
	in      *container
	chainID string
}
