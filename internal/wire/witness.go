package wire

import (
	"crypto/sha256"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// A witness's routes, relative to its URL.
const (
	// AddCheckpointPath is the call of c2sp.org/tlog-witness.
	AddCheckpointPath = "/add-checkpoint"
	// WitnessKeysPath serves a [KeyDocument] whose VerifierKey is the cosigning key.
	WitnessKeysPath = "/.well-known/agent-custody-witness.json"
	// HandoverPath takes a POST of [Handovers]. It is no part of the C2SP protocol:
	// a log tries it when a witness refuses its new key.
	HandoverPath = "/handover"
)

// The headers that a log and a witness of ours add to c2sp.org/tlog-witness.
const (
	// PaceHeader is how many milliseconds a witness wants between two requests about the log; 0 means any pace.
	PaceHeader = "Receiptlog-Pace"
	// TenantHeader names the tenant whose checkpoint is sent, to a witness that does not know it yet.
	TenantHeader = "Receiptlog-Tenant"
)

// WitnessedDirectory is where a witness has a log's routes.
func WitnessedDirectory(logID string) string { return fmt.Sprintf("/%x", sha256.Sum256([]byte(logID))) }

// WitnessedCheckpointPath is where a witness serves the last checkpoint that it cosigned for a log.
func WitnessedCheckpointPath(logID string) string {
	return WitnessedDirectory(logID) + "/checkpoint"
}

// FollowedHandoversPath is where a witness serves the [Handovers] of a log that it has followed.
func FollowedHandoversPath(logID string) string {
	return WitnessedDirectory(logID) + "/handovers"
}

// Handovers is every [checkpoint.Handover] of a log, oldest first.
type Handovers struct {
	Handovers []checkpoint.Envelope `json:"handovers"`
}

// Witnesses answers GET witnesses at a log.
type Witnesses struct {
	// Quorum says whether the witnesses that answer meet the log's policy.
	Quorum    bool            `json:"quorum"`
	Witnesses []WitnessStatus `json:"witnesses"`
	// Policy is the witness, group and quorum lines of a tlog-policy, with no URL. It is
	// empty if the log has no witnesses, or has yet to learn the key of one.
	Policy string `json:"policy,omitempty"`
}

// WitnessStatus is what a log knows of one of its witnesses.
type WitnessStatus struct {
	Name        string `json:"name"`
	VerifierKey string `json:"vkey,omitempty"`
	// Checkpoint is the newest that the witness cosigned, with that cosignature.
	Checkpoint checkpoint.Note `json:"checkpoint,omitempty"`
	TreeSize   uint64          `json:"treeSize"`
	CosignedAt string          `json:"cosignedAt,omitempty"`
	// Error says why the last request failed. Alarm marks a claim to have seen another history.
	Error string `json:"error,omitempty"`
	Alarm bool   `json:"alarm,omitempty"`
	// LacksNextKey says, during the overlap of a rotation, that it has not accepted the new key.
	LacksNextKey bool `json:"lacksNextKey,omitempty"`
}

// Heads is the body of GET heads: each form in which some trees were signed, smallest first.
type Heads struct {
	Heads []KeptHead `json:"heads"`
}

// MaxHeadsLimit is the most trees that GET heads gives for one side.
const MaxHeadsLimit = 256

// KeptHead is one entry of GET checkpoints. Checkpoint has the cosignatures
// that the log first got for it; agent-custody's log leaves it out.
type KeptHead struct {
	checkpoint.Tree
	SignedAt string `json:"signedAt"`
	Head
}
