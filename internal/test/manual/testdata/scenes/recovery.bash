export ADMIN_TOKEN=$(openssl rand -hex 32) DATABASE_URL=$TEST_DATABASE_URL
start logd --admin-token-env ADMIN_TOKEN
admin() { logctl admin "$@" --log-url "$LOG_URL" --token-env ADMIN_TOKEN; }
admin add acme
export ACME_TOKEN=$(admin mint acme)
append() {
  curl -d "{\"leaf\": \"$1\"}" "$LOG_URL/append"
  curl -d "{\"leaf\": \"$1\"}" -H "Authorization: Bearer $ACME_TOKEN" "$LOG_URL/t/acme/append"
}
append before
next

# Only the mirrors have what comes after the backup.
append after
logctl monitor --log-url "$LOG_URL" --mirror mirror --once
logctl monitor --log-url "$LOG_URL/t/acme" --mirror mirror-acme --once
SIZE=2 ROOT=$(curl "$LOG_URL/t/acme/root" | jq -r .rootHash)
stop
next
next

mkdir -p mnt/old-disk
cp -r receiptlog-data mnt/old-disk/receiptlog
find mnt -name log.db -delete
next
next
next
append resumed
stop

next
start logd --data receiptlog-moved --key receiptlog-data/log.key
append moved
stop

next
logctl fsck --data receiptlog-imported
logctl verify examples/agent-custody/receipts --issuer-key examples/agent-custody/issuer.pub --log examples/agent-custody/log.jsonl
