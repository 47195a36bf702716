start logd witness --name w1 --log-url "$LOG_URL" --poll 50ms
start logd --witness "$WITNESS_URL"
printf 'witness w1 %s\nquorum w1\n' "$(cat receiptlog-witness/witness.vkey)" >policy.txt
await has_quorum
next 'RESULT: VERIFIED'
next 'RESULT: VERIFIED'
next 'RESULT: VERIFIED' '1 witness'
next 'wrote team.trust' 'quorum 1-of-1' 'RESULT: VERIFIED' '1 witness'

next '1 file, and the whole tree (1 leaf)'
# The auditor has no network, and remembers nothing.
stop
rm -r "$HOME/.local/state"
next 'RANGE: the 1 leaf from 0 up to 1' 'RESULT: VERIFIED'

start logd
next 'NEWER LOG EXTENDS OLDER LOG'
