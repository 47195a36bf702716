start logd
next
next 'RESULT: VERIFIED'
next_exits 1
