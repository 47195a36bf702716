start logd
next
next 'RESULT: VERIFIED. 2 receipts'

# Claude Code runs each event's command in a shell, with the event on stdin.
next
for event in PreToolUse PostToolUse; do
  jq -n --arg event $event '{hook_event_name: $event, tool_name: "Bash", tool_use_id: "1", tool_input: {command: "ls"}}' |
    (command=$(jq -r ".hooks.${event}[0].hooks[0].command" hooks.json) && cd "$HARNESS" && sh -c "$command")
done
logctl list calls.jsonl --log-url "$LOG_URL" --issuer-key agent.pub --complete=issuer | grep 'claude-code.Bash  *success  *VERIFIED'
