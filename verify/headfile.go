package verify

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// A head may come in a receipt, so its file may be as large as one.
const maxHeadFileBytes = 32 << 20

// readHead takes a file's "treeHead", else its "envelope" or the file itself if that is
// a head, and with it any "checkpoint". A signed note or a proof file is a checkpoint alone.
func readHead(path string) (checkpoint.SignedHead, error) {
	text, err := disk.ReadText(path, maxHeadFileBytes)
	if err != nil {
		return checkpoint.SignedHead{}, err
	}
	head, err := parseHead(text)
	if err != nil {
		return head, fmt.Errorf("%s %w: give a receipt, a saved answer of the log's head route, or a checkpoint file", path, err)
	}
	return head, nil
}

func parseHead(text []byte) (checkpoint.SignedHead, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		if note, ok := parseNote(text); ok {
			return checkpoint.SignedHead{Checkpoint: note}, nil
		}
		if bytes.Contains(text, []byte("— ")) {
			return checkpoint.SignedHead{}, errors.New("is not a checkpoint as it was signed (no line may be edited, or end with a space or a lone CR)")
		}
		return checkpoint.SignedHead{}, fmt.Errorf("is not a JSON object (%w) or a signed note", err)
	}
	var note checkpoint.Note
	_ = json.Unmarshal(members["checkpoint"], &note) // agent-custody's files have none
	for i, candidate := range []json.RawMessage{members["treeHead"], members["envelope"], text} {
		var signed checkpoint.Envelope
		if json.Unmarshal(candidate, &signed) == nil && signed.Payload != "" && (i == 0 || signed.PayloadType == checkpoint.HeadType) {
			return checkpoint.SignedHead{TreeHead: signed, Checkpoint: note}, nil
		}
	}
	return checkpoint.SignedHead{}, errors.New("holds no tree head")
}

func parseNote(text []byte) (checkpoint.Note, bool) {
	if proof, err := checkpoint.ParseProofFile(text); err == nil {
		return proof.Checkpoint, true
	}
	note := checkpoint.Note(strings.ReplaceAll(strings.TrimSpace(string(text)), "\r\n", "\n") + "\n")
	_, err := note.UnverifiedHead()
	return note, err == nil
}
