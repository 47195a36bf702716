next
# A reader takes longer to type than the witnesses take to find the log.
all_cosigned() { curl "$LOG_URL/witnesses" | jq -e 'all(.witnesses[]; .cosignedAt)'; }
await all_cosigned
witnesses=$(curl "$LOG_URL/witnesses" | jq -r '.witnesses[] | "--witness http://" + .name')
next
next
next '2 logged' '1 logged'
next

# The auditor has no network, and remembers nothing.
stop
rm -r "$HOME/.local/state"
next 'RESULT: VERIFIED'
next 'orders.refund' 'read_file'

start logd --data team-log $witnesses
next_exits 1
logctl verify examples/agent-custody/receipts --trust team.trust --since 2026-01-01 --issuer ci
