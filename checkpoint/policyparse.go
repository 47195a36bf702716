package checkpoint

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	anynote "github.com/transparency-dev/formats/note"
)

// A note holds at most 100 signatures, and the log's come first.
const (
	maxPolicyWitnesses = 96
	maxPolicyLines     = 10_000
	maxIssuerNameBytes = 100
)

// ParsePolicy reads a policy of up to 96 witnesses and 10,000 definitions. Beyond
// the specification, it takes CRLF line ends, keywords in any letter case, and what
// makes it a trust file: lines of the form "issuer <name> <key>", with the key in any
// form of [ImportPublicKeys] that fits on the line, and several logs under one key.
func ParsePolicy(text []byte) (*Policy, error) {
	p := policyParser{names: map[string]*group{}, listed: map[string]bool{}, keys: map[string]keyUse{}, logs: map[string]bool{}, issuers: map[string]int{}}
	number, definitions := 0, 0
	for line := range strings.Lines(string(text)) {
		number++
		line = strings.TrimRight(line, "\r\n")
		fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
		var err error
		switch {
		case strings.ContainsFunc(line, func(r rune) bool { return (r < ' ' && r != '\t') || r == 0x7f }):
			err = errors.New("it has a control character, such as a lone carriage return")
		case len(fields) == 0 || strings.HasPrefix(fields[0], "#"):
		case definitions == maxPolicyLines:
			err = fmt.Errorf("a policy may have at most %d definitions", maxPolicyLines)
		default:
			definitions++
			err = p.define(fields[0], fields[1:])
		}
		if err != nil {
			return nil, fmt.Errorf("line %d of the policy: %w", number, err)
		}
	}
	if p.quorum == nil {
		return nil, errors.New(`the policy has no quorum line: end it with "quorum <witness or group>", or "quorum none"`)
	}
	return &p.Policy, nil
}

type policyParser struct {
	Policy
	names  map[string]*group
	listed map[string]bool // names that are already a group's member
	keys   map[string]keyUse
	logs   map[string]bool // each id with its key
	// issuers has each name's index in Issuers.
	issuers map[string]int
}

// keyUse is the keyword of the first line that has a key, and an issuer's name.
type keyUse struct{ keyword, name string }

func (p *policyParser) define(keyword string, args []string) error {
	switch strings.ToLower(keyword) {
	case "log":
		return p.defineLog(args)
	case "witness":
		return p.defineWitness(args)
	case "group":
		return p.defineGroup(args)
	case "quorum":
		return p.defineQuorum(args)
	case "issuer":
		return p.defineIssuer(args)
	}
	// The word is not quoted, since a private key may have been pasted here.
	return errors.New("its first word is not log, witness, group, quorum or issuer")
}

func (p *policyParser) defineLog(args []string) error {
	if len(args) < 1 || len(args) > 2 {
		return errors.New("write log <verifier key> [<url>]")
	}
	entry := PolicyLog{URL: strings.Join(args[1:], "")}
	if id, key, err := ParseVerifierKey(args[0]); err == nil {
		entry.ID, entry.Key = id, &key
	} else if other, otherErr := anynote.NewVerifier(args[0]); otherErr == nil && len(keyMaterial(args[0])) != len(key) {
		entry.ID = other.Name()
	} else {
		return err
	}
	material := keyMaterial(args[0])
	// One key signs for all of a server's tenants.
	if p.keys[material].keyword != "log" || p.logs[entry.ID+"+"+material] {
		if err := p.claimKey(material, keyUse{keyword: "log"}); err != nil {
			return err
		}
	}
	p.Logs, p.logs[entry.ID+"+"+material] = append(p.Logs, entry), true
	return nil
}

func (p *policyParser) defineIssuer(args []string) error {
	if len(args) < 2 {
		return errors.New("write issuer <name> <public key>")
	}
	name := args[0]
	keys, err := ImportPublicKeys([]byte(strings.Join(args[1:], " ")))
	if err != nil {
		return fmt.Errorf("%w. Write issuer <name> <public key> on one line: a name with no space, then the key itself and nothing after it", err)
	}
	if err := CheckIssuerName(name); err != nil {
		return err
	}
	at, known := p.issuers[name]
	if !known {
		at, p.Issuers = len(p.Issuers), append(p.Issuers, PolicyIssuer{Name: name})
		p.issuers[name] = at
	}
	for _, found := range keys {
		material, use := string(found.Key[:]), keyUse{"issuer", name}
		if p.keys[material] == use {
			continue
		}
		if err := p.claimKey(material, use); err != nil {
			return fmt.Errorf("issuer %q: %w", name, err)
		}
		p.Issuers[at].Keys = append(p.Issuers[at].Keys, found.Key)
	}
	return nil
}

// CheckIssuerName says whether name can stand in an issuer line, and so in a report.
func CheckIssuerName(name string) error {
	unfit := func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' || r == utf8.RuneError }
	if name == "" || len(name) > maxIssuerNameBytes || strings.ContainsFunc(name, unfit) {
		return fmt.Errorf("an issuer's name must be 1 to %d bytes of printable UTF-8 with no space", maxIssuerNameBytes)
	}
	return nil
}

func (p *policyParser) defineWitness(args []string) error {
	if len(args) < 2 || len(args) > 3 {
		return errors.New("write witness <name> <verifier key> [<url>]")
	}
	if len(p.Witnesses) == maxPolicyWitnesses {
		return fmt.Errorf("a policy may have at most %d witnesses", maxPolicyWitnesses)
	}
	key, err := ParseWitnessKey(args[1])
	if err != nil {
		return err
	}
	if err := p.claimKey(keyMaterial(args[1]), keyUse{keyword: "witness"}); err != nil {
		return err
	}
	p.Witnesses = append(p.Witnesses, PolicyWitness{Name: args[0], Key: key, URL: strings.Join(args[2:], "")})
	return p.name(args[0], &group{isWitness: true, witness: len(p.Witnesses) - 1})
}

func (p *policyParser) defineGroup(args []string) error {
	if len(args) < 3 {
		return errors.New("write group <name> <all, any or a number> <member>...") //nolint:revive,staticcheck // the dots are syntax
	}
	g := &group{}
	for _, name := range args[2:] {
		member, err := p.lookUp(name)
		if err != nil {
			return err
		}
		if p.listed[name] {
			return fmt.Errorf("%.100q is already a member of a group, and would count twice", name)
		}
		p.listed[name] = true
		g.members = append(g.members, member)
	}
	switch threshold, err := strconv.ParseUint(args[1], 10, 16); {
	case strings.EqualFold(args[1], "any"):
		g.threshold = 1
	case strings.EqualFold(args[1], "all"):
		g.threshold = len(g.members)
	case err == nil && threshold >= 1 && int(threshold) <= len(g.members):
		g.threshold = int(threshold)
	default:
		return fmt.Errorf("the threshold %.40q is not all, any or a number from 1 to %d", args[1], len(g.members))
	}
	return p.name(args[0], g)
}

func (p *policyParser) defineQuorum(args []string) (err error) {
	switch {
	case len(args) != 1:
		return errors.New("write quorum <witness or group>, or quorum none")
	case p.quorum != nil:
		return errors.New("a policy has only one quorum line")
	case args[0] == "none":
		p.quorum = &group{}
		return nil
	}
	p.quorum, err = p.lookUp(args[0])
	return err
}

func (p *policyParser) claimKey(material string, use keyUse) error {
	earlier, taken := p.keys[material]
	switch {
	case !taken:
		p.keys[material] = use
		return nil
	case earlier.keyword != use.keyword:
		return fmt.Errorf("an earlier %s line has the same key, and logs, witnesses and issuers each need a key of their own", earlier.keyword)
	case use.keyword == "issuer":
		return fmt.Errorf("the issuer %q has the same key, and a key may have only one name", earlier.name)
	}
	return errors.New("an earlier line has the same key, and one key may count only once")
}

func (p *policyParser) name(name string, g *group) error {
	if p.names[name] != nil || name == "none" {
		return fmt.Errorf("the name %.100q is taken", name)
	}
	p.names[name] = g
	return nil
}

func (p *policyParser) lookUp(name string) (*group, error) {
	if g := p.names[name]; g != nil {
		return g, nil
	}
	return nil, fmt.Errorf("no earlier line defines a witness or group called %.100q (letter case matters)", name)
}
