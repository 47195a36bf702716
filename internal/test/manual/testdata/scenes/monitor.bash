start logd
logctl submit examples/receipt.json --log-url "$LOG_URL"
next
stop
printed 'holds 1 leaf'
