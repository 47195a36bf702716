start logd
next 'RESULT: VERIFIED'
next 'set is complete' 'RESULT: VERIFIED'
