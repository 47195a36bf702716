package logd

import (
	"errors"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"
)

// logFormat is the value of --log-format.
type logFormat struct{ json bool }

func (f *logFormat) addFlag(flags *pflag.FlagSet) {
	flags.Var(f, "log-format", "write log lines to stderr in `FORMAT` text or json")
}

func (f *logFormat) Set(name string) error {
	if f.json = strings.EqualFold(name, "json"); !f.json && !strings.EqualFold(name, "text") {
		return errors.New("use text or json")
	}
	return nil
}

func (f *logFormat) String() string {
	if f.json {
		return "json"
	}
	return "text"
}

func (*logFormat) Type() string { return "text or json" }

func (f *logFormat) logger(w io.Writer) *slog.Logger {
	if f.json {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}
