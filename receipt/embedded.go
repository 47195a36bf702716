package receipt

import (
	"bufio"
	"bytes"
	"io"
	"regexp"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// signatureMark is the start of an Agent Receipt's signature, or of an agent-custody envelope's.
var signatureMark = regexp.MustCompile(`"proofValue"\s*:\s*"u[\w-]{40}|"payloadType"\s*:\s*"application/vnd\.in-toto\+json"`)

// Embeds reports whether text has a signed receipt anywhere in it, where a
// person could find one that no reader does. It reads no further into binary content.
func Embeds(text io.Reader) (bool, error) {
	const chunk, overlap = 64 << 10, 256
	window := make([]byte, overlap+chunk)
	for first := true; ; first = false {
		n, err := io.ReadFull(text, window[overlap:])
		read := window[:overlap+n]
		switch {
		case first && bytes.ContainsRune(read[overlap:], 0):
			return false, nil
		case (bytes.Contains(read, []byte(`"proofValue"`)) || bytes.Contains(read, []byte(`"payloadType"`))) && signatureMark.Match(read):
			return true, nil
		case err == io.EOF || err == io.ErrUnexpectedEOF:
			return false, nil
		case err != nil:
			return false, err
		}
		copy(window, read[n:])
	}
}

// IsAnchorFile reports whether text is what Obsigna writes as one: checkpoints, and copies of rotations, which tell of no call.
func IsAnchorFile(text io.Reader) bool {
	lines, entries := bufio.NewScanner(text), 0
	for lines.Scan() {
		line := strings.Trim(lines.Text(), " \t\r\uFEFF")
		if line == "" {
			continue
		}
		entry, repeats, err := jsjson.ParseWithRepeats(line)
		signatures := len(signatureMark.FindAllStringIndex(line, 2))
		isRotation := signatures == 1 && entry.Get("payload", "proof").Exists() &&
			entry.Get("payload", "credentialSubject", "action", "type").Text() == "agent.key.rotate"
		if err != nil || repeats || !entry.HasOnly("anchored_at", "event_type", "payload") || !isRotation && (signatures > 0 || entry.Get("event_type").Text() != "checkpoint") {
			return false
		}
		entries++
	}
	return lines.Err() == nil && entries > 0
}
