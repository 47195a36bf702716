start logd
next '1 file, and the whole tree (1 leaf)'
# The auditor has no network, and remembers nothing.
stop
rm -r "$HOME/.local/state"
next 'RANGE: the 1 leaf from 0 up to 1' 'RESULT: VERIFIED'
