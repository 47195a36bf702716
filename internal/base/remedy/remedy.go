// Package remedy holds, in plain words, what the library's messages tell a user
// to set or do. A message wraps one with %w, so a command can find it with
// [errors.Is], put its own flags in that place, and [Reword] the error.
package remedy

// Remedy is a part of a message.
type Remedy string

func (r Remedy) Error() string { return string(r) }

// Settings that a message finds fault with.
const (
	From      Remedy = "the start of the range"
	To        Remedy = "the chosen size"
	Since     Remedy = "the period's start"
	Until     Remedy = "the chosen time"
	MaxAge    Remedy = "the age limit"
	Absences  Remedy = "a complete set, a chosen size or time, a scan and an age limit"
	LogNaming Remedy = "the log's settings"
)

// Whom to trust.
const (
	NameIssuer        Remedy = "name the issuer's key"
	PinIssuer         Remedy = "pin the instance's key by its fingerprint"
	NameLog           Remedy = "name the log by its URL or key"
	NameLogOrPolicy   Remedy = "name the log by its key, a policy or its URL"
	NameLogID         Remedy = "name the log's id"
	NameLogKey        Remedy = "name the log by its key or key id"
	NamePackLog       Remedy = "name the log by its key, its key id, or a policy with a log line"
	NameRetiredKey    Remedy = "name it as a key of the log"
	NameIssuerKeys    Remedy = "name its earlier and later keys too"
	NameRetiredIssuer Remedy = "name it as an issuer's key"
	NameCurrentKey    Remedy = "name only the log's current key"
	NameHeadSigner    Remedy = "name the log's key, or the issuer's for an issuer's local log"
)

// Where to find evidence.
const (
	AskLog            Remedy = "ask the log at its URL"
	AskLogOrPack      Remedy = "ask the log at its URL, or verify a pack"
	AskLogOrFile      Remedy = "ask the log at its URL, or name a log file"
	AskLogOrProofs    Remedy = "ask the log at its URL, or name stored proofs and the log's key"
	AskLogOrStored    Remedy = "ask the log at its URL, or name the stored proofs that hold it"
	AskLogOrWitnessed Remedy = "ask the log at its URL, or name proofs that were stored with cosignatures"
	AskLogOrPolicy    Remedy = "ask the log at its URL, or name a policy for a proof with cosignatures"
	NameProofsDir     Remedy = "name the one that the proofs were stored in"
	DropOtherEvidence Remedy = "name no stored proofs and no witnesses to ask"
	DropLogURL        Remedy = "name the log by its key or key id, and not by its URL"
	NameHash          Remedy = "name the hash that it proves"
	NameTwoHeads      Remedy = "name the older and the newer"
)

// What to ask.
const (
	AskSlice       Remedy = "ask about a slice"
	AskComplete    Remedy = "ask that the set is complete"
	AskOneQuestion Remedy = "ask either about a slice, or about a complete set, a size or a time"
	AskAll         Remedy = "ask for all that the issuers logged, or all of a range"
	AskIssuers     Remedy = "ask about one of them"
	AskOnlyLogged  Remedy = "ask about no complete set, period or repository"
	ChooseSince    Remedy = "choose when the period starts"
	// Except is followed by the leaves.
	Except Remedy = "except the leaves"
	// ChooseSize may be followed by the size.
	ChooseSize      Remedy = "choose the size"
	ChooseSizeOrAge Remedy = "choose a size or an age limit"
	ChooseAge       Remedy = "choose an age limit"
	Scan            Remedy = "ask for a scan"
)

// What to do first.
const (
	Submit            Remedy = "submit the receipts"
	StoreAgain        Remedy = "store the proofs again"
	StoreWitnessed    Remedy = "store it again under the policy"
	RepackWhole       Remedy = "ask for a pack with the whole tree"
	RepackUnderPolicy Remedy = "ask for a pack that is made under the policy"
)

// What a client needs.
const (
	NameLogKeyItself Remedy = "name the key itself"
	NameWitnessKey   Remedy = "name the witness's key"
	NameStateDir     Remedy = "keep the state in a directory"
	AllowHTTP        Remedy = "allow plain HTTP"
)
