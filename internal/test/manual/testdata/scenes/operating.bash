next
next
next
next_key_is_listed() { curl "$LOG_URL/.well-known/agent-custody-log.json" | jq -e '.keys | length == 2'; }
await next_key_is_listed
