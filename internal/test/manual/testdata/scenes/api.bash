start logd
next '"leafIndex":0'
