package secretenv

import (
	"strings"
	"testing"
)

func TestOnlyReadTrims(t *testing.T) {
	t.Setenv("SECRET", " s3cret\n")
	if got, err := Read("--flag", "SECRET", "token"); got != "s3cret" {
		t.Errorf("Read gave %q, %v", got, err)
	}
	if got, err := ReadVerbatim("--flag", "SECRET", "secret"); got != " s3cret\n" {
		t.Errorf("ReadVerbatim gave %q, %v", got, err)
	}
}

func TestABlankVariableIsRefusedWithoutItsName(t *testing.T) {
	t.Setenv("s3cret", " \n")
	if _, err := Read("--flag", "s3cret", "token"); err == nil || !strings.Contains(err.Error(), "--flag") || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v", err)
	}
}
