// Package serverurl says how a server's URL is spelt, and when its answers can be trusted.
package serverurl

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Canonical gives all spellings of a log's URL one form, ending in a slash,
// so that none of them escapes what is remembered.
func Canonical(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	// The text is not echoed: it may hold a password.
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || strings.TrimRight(u.Hostname(), ".") == "" {
		return nil, errors.New("the log's URL must look like https://log.example.com or http://127.0.0.1:8787")
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the log's URL must have no user name, password, query or fragment")
	}
	port := strings.TrimLeft(u.Port(), "0")
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && u.Port() != "" {
		return nil, errors.New("the port in the log's URL must be from 1 to 65535")
	}
	if (u.Scheme == "http" && port == "80") || (u.Scheme == "https" && port == "443") {
		port = ""
	}
	host := net.JoinHostPort(strings.TrimRight(strings.ToLower(u.Hostname()), "."), port)
	return &url.URL{
		Scheme: u.Scheme,
		Host:   strings.TrimSuffix(host, ":"),
		Path:   strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/",
	}, nil
}

// OfWitness is [Canonical] for a witness's URL.
func OfWitness(text string) (*url.URL, error) {
	u, err := Canonical(text)
	if err != nil {
		return nil, errors.New("a witness's URL must look like https://witness.example.com, with no user name, query or fragment")
	}
	return u, nil
}

var userInfo = regexp.MustCompile(`[^/]*@`)

// WithoutUser keeps a password out of a message, even if the URL cannot be parsed.
func WithoutUser(text string) string { return userInfo.ReplaceAllString(text, "") }

// Authentic reports whether nobody on the way to u can read or change what is
// sent. Only then is a key learnt there, or a secret sent there unasked.
func Authentic(u *url.URL) bool {
	return u.Scheme == "https" || (u.Scheme == "http" && Loopback(u))
}

// Loopback reports whether u is on this machine.
func Loopback(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || (err == nil && address.IsLoopback())
}
