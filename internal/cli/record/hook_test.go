//go:build unix

package record

import (
	"strings"
	"testing"
)

func TestHooksRecordACallAndItsEnd(t *testing.T) {
	s := newScene(t)
	s.before("Bash")
	s.wantVerified()
	s.hook("\ufeff"+strings.ReplaceAll(hookInput("PostToolUse", "Bash", `,"tool_response":{"stdout":"secret"}`), ",", ",\r\n  ")+"\r\n", 0, "")
	s.hook(hookInput("PostToolUseFailure", "Edit", `,"error":"secret"`), 0, "")
	s.hook(hookInput("PostToolUseFailure", "Edit", `,"error":"secret","is_interrupt":true`), 0, "")
	s.hook(hookInput("PermissionDenied", "Write", ""), 0, "")
	s.hook(hookInput("PermissionRequest", "Write", ""), 0, "")
	s.hook(`{"hook_event_name":"Stop"}`, 0, "")
	s.wantReceipts("Bash pending", "Bash success", "Edit failure the tool", "Edit failure cancelled", "Write failure permission")
	first, second := s.receipts()[0], s.receipts()[1]
	if first.Action != second.Action || first.Correlation != "toolu_Bash" || first.Action.Type != "claude-code.Bash" ||
		first.Action.Arguments != digest(`{"a":"secret","b":1}`) || second.Outcome.Result != digest(`{"stdout":"secret"}`) || strings.Contains(s.text(), "secret") {
		t.Errorf("the receipts are %s", s.text())
	}
	s.wantVerified()
}

func TestAHookBlocksWhatItCannotRecord(t *testing.T) {
	s := newScene(t)
	for input, words := range map[string]string{
		"": "one JSON object", "nonsense": "one JSON object", "{}": "hook_event_name", hookInput("BeforeTool", "t", ""): "hook_event_name",
	} {
		s.hook(input, hookBlock, words)
	}
	s.hook(`{"hook_event_name":"PreToolUse","tool_name":"big","tool_input":{"n":12345678901234567890}}`, hookBlock, "more digits")
	s.hook(hookInput("PreToolUse", "twice", `,"tool_input":{}`), hookBlock, "twice")
	s.hook(`{"hook_event_name":"PreToolUse","tool_name":"cut","tool_input":{"a`, hookBlock, "one JSON object")
	s.wantReceipts("big failure refused", "twice failure refused", "cut failure refused")
	s.wantVerified()
}

func TestHooksWhileTheLogIsAway(t *testing.T) {
	s := newScene(t)
	s.before("first")
	s.down()
	s.hook(hookInput("PreToolUse", "refused", ""), hookBlock, "refused this call")
	s.hook(hookInput("PostToolUse", "first", ""), hookError, "could not log")
	s.config.LogOptional = true
	const backlog = 30 // more than one step back
	for range backlog {
		s.before("optional")
	}
	s.up()
	s.hook(`{"hook_event_name":"SessionEnd"}`, 0, "")
	if got := s.receipts(); len(got) != 4+backlog || got[2].Outcome.Status != "failure" {
		t.Errorf("the receipts are %+v", got)
	}
	s.wantVerified()
}
