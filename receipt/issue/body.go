package issue

// body is a receipt as it is written. The published schema allows no other
// members, but for those of credentialSubject.
type body struct {
	Context []string `json:"@context"`
	ID      string   `json:"id"`
	Type    []string `json:"type"`
	Version string   `json:"version"`
	Issuer  party    `json:"issuer"`
	Issued  string   `json:"issuanceDate"`
	Subject subject  `json:"credentialSubject"`
	Proof   proof    `json:"proof,omitzero"`
}

type party struct {
	ID      string `json:"id"`
	Session string `json:"session_id,omitempty"`
}

type subject struct {
	Principal   party   `json:"principal"`
	Action      action  `json:"action"`
	Outcome     outcome `json:"outcome"`
	Chain       chain   `json:"chain"`
	Correlation string  `json:"correlation_id"`
	// RawResult is the hash of the bytes of a result that has no [Hash].
	RawResult string `json:"response_bytes_hash,omitempty"`
}

type action struct {
	ID        string `json:"id"`
	Type      string `json:"type"`
	Risk      string `json:"risk_level"`
	Target    target `json:"target"`
	Arguments string `json:"parameters_hash,omitempty"`
	Time      string `json:"timestamp"`
}

type target struct {
	System   string `json:"system"`
	Resource string `json:"resource"`
}

type outcome struct {
	Status Status `json:"status"`
	Error  string `json:"error,omitempty"`
	Result string `json:"response_hash,omitempty"`
}

type chain struct {
	ID       string  `json:"chain_id"`
	Sequence uint64  `json:"sequence"`
	Previous *string `json:"previous_receipt_hash"`
}

type proof struct {
	Type    string `json:"type"`
	Created string `json:"created"`
	Method  string `json:"verificationMethod"`
	Purpose string `json:"proofPurpose"`
	Value   string `json:"proofValue"`
}
