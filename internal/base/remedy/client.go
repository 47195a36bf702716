package remedy

// What a client needs.
const (
	NameLogKeyItself Remedy = "name the key itself"
	NameWitnessKey   Remedy = "name the witness's key"
	NameStateDir     Remedy = "keep the state in a directory"
)
