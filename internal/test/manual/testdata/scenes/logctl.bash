start logd witness --name w1 --log-url "$LOG_URL" --poll 50ms
start logd --witness "$WITNESS_URL"
printf 'witness w1 %s\nquorum w1\n' "$(cat receiptlog-witness/witness.vkey)" >policy.txt
await has_quorum
next 'RESULT: VERIFIED'
next 'RESULT: VERIFIED'
next 'RESULT: VERIFIED' '1 witness'
next 'NEWER LOG EXTENDS OLDER LOG'
