next
next 'RESULT: VERIFIED'
stop
next
# A reader takes longer to type than the witness takes to find the log.
await has_quorum
next 'RESULT: VERIFIED' '1 witness'
