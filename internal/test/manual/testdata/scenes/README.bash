# mcp_client FILE: starts the server of that configuration, and calls a tool. "your-mcp-server" answers every request.
mcp_client() {
  local command
  printf '#!/bin/sh\nexec jq -c "{jsonrpc, id, result: {}}"\n' >"$HARNESS/your-mcp-server"
  chmod +x "$HARNESS/your-mcp-server"
  mapfile -t command < <(jq -r '.mcpServers[] | .command, .args[]' "$1")
  echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_file"}}' | (cd "$HARNESS" && PATH=$HARNESS:$PATH "${command[@]}")
}

next
next 'RESULT: VERIFIED'
next
mcp_client .mcp.json
next 'RESULT: VERIFIED. 2 receipts' 'read_file'
stop
next
# A reader takes longer to type than the witness takes to find the log.
await has_quorum
next 'RESULT: VERIFIED' '1 witness'
