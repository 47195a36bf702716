package logctl

import (
	"errors"
	"strings"

	"github.com/receiptlog/receiptlog/internal/base/remedy"
)

// remedies has logctl's words for each part of a message in which the library speaks of a setting.
var remedies = []struct {
	plain error
	own   string
}{
	{remedy.AllowHTTP, "give --allow-http"},
	{remedy.NameLogKeyItself, "give it with --log-key"},
	{remedy.NameWitnessKey, "give --witness-key"},
	{remedy.NameStateDir, "set XDG_STATE_HOME to a directory"},

	{remedy.From, "--from"},
	{remedy.To, "--to"},
	{remedy.Since, "--since"},
	{remedy.Until, "--until"},
	{remedy.MaxAge, "--max-age"},
	{remedy.Absences, "--complete, --since, --until, --to, --scan and --max-age"},
	{remedy.LogNaming, "--log-key, --pin and --log-id"},

	{remedy.NameIssuer, "give --issuer-key or --trust"},
	{remedy.PinIssuer, "pin the instance's key with --issuer-fingerprint"},
	{remedy.NameLog, "give --log-url or --log-key, or a --trust file with a log line"},
	{remedy.NameLogOrPolicy, "give --trust, --log-key, --policy or --log-url"},
	{remedy.NameLogID, "give --log-id, or the log's verifier key (log.vkey) as --log-key"},
	{remedy.NameLogKey, "give --log-key or --pin, or a --trust file with a log line"},
	{remedy.NamePackLog, "give --log-key, --pin, or a --trust file or --policy with a log line"},
	{remedy.NameRetiredKey, "give it with --log-key"},
	{remedy.NameIssuerKeys, "give its earlier and later keys too, with --issuer-key or under its name in the trust file"},
	{remedy.NameRetiredIssuer, "give it with --issuer-key, or under its issuer's name in the trust file"},
	{remedy.NameCurrentKey, "give only the current one with --log-key"},
	{remedy.NameHeadSigner, "give --log-key, or --issuer-key for an issuer's local log"},

	{remedy.AskLog, "give --log-url"},
	{remedy.AskLogOrPack, "give --log-url, or verify a pack"},
	{remedy.AskLogOrFile, "give --log-url or --log"},
	{remedy.AskLogOrProofs, "give --log-url, or --proofs and --log-key"},
	{remedy.AskLogOrStored, "give --log-url, or the --proofs that hold it"},
	{remedy.AskLogOrWitnessed, "give --log-url, or the --proofs that `logctl submit --witnessed` wrote"},
	{remedy.AskLogOrPolicy, "give --log-url, or --policy for a proof with cosignatures"},
	{remedy.NameProofsDir, "name the one that `logctl submit --proofs` wrote"},
	{remedy.DropOtherEvidence, "leave out --proofs and --witness-url"},
	{remedy.DropLogURL, "give --log-key or --pin in place of --log-url"},
	{remedy.NameHash, "give --hash"},
	{remedy.NameTwoHeads, "give --older and --newer"},

	{remedy.AskSlice, "give --slice"},
	{remedy.AskComplete, "give --complete"},
	{remedy.AskOneQuestion, "leave out --slice, or --complete, --since, --until and --to"},
	{remedy.AskAll, "give --complete=issuer, --since or --complete"},
	{remedy.AskIssuers, "with --since, give --complete=issuer or no --complete"},
	{remedy.AskOnlyLogged, "leave out --complete, --since and --repository"},
	{remedy.ChooseSince, "give --since"},
	{remedy.Except, "give --except"},
	{remedy.ChooseSize, "give --to"},
	{remedy.ChooseSizeOrAge, "give --to or --max-age"},
	{remedy.ChooseAge, "give --max-age"},
	{remedy.Scan, "give --scan"},

	{remedy.Submit, "run logctl submit"},
	{remedy.StoreAgain, "run `logctl submit --proofs` again"},
	{remedy.StoreWitnessed, "`logctl submit --policy --proofs` replaces it"},
	{remedy.RepackWhole, "ask for a pack made with --scan, which has the whole tree"},
	{remedy.RepackUnderPolicy, "ask for a pack made with `logctl pack --policy` or --trust, and your file"},
}

// explained returns an error that matches err and has its [explain] text, or nil.
func explained(err error) error {
	if err == nil {
		return nil
	}
	return remedy.Reword(err, "%s", explain(err))
}

// explain returns the message of err with logctl's flags and commands in it.
func explain(err error) string {
	text := err.Error()
	for _, r := range remedies {
		// The last occurrence, since a file's name at the start may hold the same words.
		if at := strings.LastIndex(text, r.plain.Error()); at >= 0 && errors.Is(err, r.plain) {
			text = text[:at] + r.own + text[at+len(r.plain.Error()):]
		}
	}
	return text
}
