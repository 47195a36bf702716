# The witness sees one history, and then a copy of the log signs another.
export LOGD_WITNESS_POLL=50ms
logctl keygen --name log
start logd --key log.key --init --data first
logctl submit examples/receipt.json --log-url "$LOG_URL"
next
await curl "$WITNESS_URL/default/1.json"
running=("${running[1]}" "${running[0]}") # so that the log is the one to stop
stop
start logd --key log.key --init --data second
curl -d '{"leaf": "another"}' "$LOG_URL/append"
await curl "$WITNESS_URL/default/ALARM.json"
next_exits 1 'NOT CONSISTENT'
stop
stop

# The monitor watches an honest log, from a machine that has not seen the fork.
rm -r "$HOME/.local/state"
start logd
logctl submit examples/receipt.json --log-url "$LOG_URL"
next
stop
printed 'holds 1 leaf'
next 'VERIFIED'

# An issuer's receipts explain what is logged under its key.
cp -r examples/agent-custody/receipts receipts
logctl trust --log-url "$LOG_URL" --issuer ci=examples/agent-custody/issuer.pub --out team.trust
logctl submit receipts --trust team.trust
next 'new: ci, position 2'
