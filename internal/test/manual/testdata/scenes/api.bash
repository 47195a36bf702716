start logd
next '"leafIndex":0'
stop

# The issuer's example runs against a log with a token and a witness.
rm -r receiptlog-data
export LOG_TOKEN=$(openssl rand -hex 32)
start logd witness --log-url "$LOG_URL" --poll 50ms
start logd --token-env LOG_TOKEN --witness "$WITNESS_URL"
await has_quorum
