# Tenants
next
next
next
stop

# PostgreSQL
dropdb receiptlog
dropuser receiptlog
createuser() { printf 'PASSWORD\nPASSWORD\n' | command createuser "$@"; }
# Syncing a thousand files would take longer than the rest of the page.
pg_basebackup() { command pg_basebackup --no-sync "$@"; }
next
logctl submit examples/receipt.json --log-url "$LOG_URL"
next
next
await curl "$LOG_URL/ready"
logctl verify examples/receipt.json --log-url "$LOG_URL" --issuer-key examples/issuer.pub
