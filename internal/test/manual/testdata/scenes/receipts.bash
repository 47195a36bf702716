start logd
next 'RESULT: VERIFIED'
next 'set is complete' 'RESULT: VERIFIED'

# Agent Receipts
next
next 'RESULT: VERIFIED'
next_exits 1
stop

# Liyagent, then Agentics
next 'RESULT: PARTLY CHECKED'
next 'RESULT: PARTLY CHECKED'
