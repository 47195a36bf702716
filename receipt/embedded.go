package receipt

import (
	"bytes"
	"io"
	"regexp"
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
