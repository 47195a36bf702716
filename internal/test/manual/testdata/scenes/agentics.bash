start logd
next 'RESULT: PARTLY CHECKED'
