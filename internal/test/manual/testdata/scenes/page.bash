start logd
next '"verified":true'
