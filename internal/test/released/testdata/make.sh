#!/usr/bin/env bash
# Has a release's own logd and logctl write one set of fixtures:
#
#   internal/test/released/testdata/make.sh DIR_WITH_THE_BINARIES RELEASE
#
# That makes the folder RELEASE beside this script, and the tests take it up. It needs GNU
# tools, curl, jq and PostgreSQL's programs. Every key and token in a set is made here and
# guards nothing. Of the stored files, this script only copies some and damages others.
set -euo pipefail
[ $# = 2 ] || { echo "usage: $0 DIR_WITH_THE_BINARIES RELEASE" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
out=$here/$2
[ ! -e "$out" ] || { echo "$out exists, and a release's fixtures never change" >&2; exit 2; }
PATH=$(cd "$1" && pwd):$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -n 1)

# What is in $set is kept. Commands get relative paths, since a stop's message may quote one.
scratch=$(mktemp -d)
set=$scratch/set
mkdir "$set"
export ADMIN_TOKEN=admin-token-of-the-fixtures XDG_STATE_HOME=$scratch/state PGHOST=$scratch/pg PGUSER=postgres

as_postgres() { if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi; }
finish() {
  jobs -p | xargs -r kill 2>/dev/null || true
  as_postgres "$(command -v pg_ctl)" -D "$PGHOST/data" -m immediate stop >/dev/null 2>&1 || true
  rm -rf "$scratch"
}
trap finish EXIT
trap 'echo "failed at line $LINENO; the last server printed:" >&2; cat "${output:-/dev/null}" >&2' ERR
set -E

await() {
  for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.1; done
  echo "gave up on: $*" >&2
  return 1
}

exits() {
  local code=0
  "${@:2}" || code=$?
  [ "$code" = "$1" ] || { echo "exit code $code, not $1, from: ${*:2}" >&2; return 1; }
}

# start runs logd, and sets pid, url and output.
start() {
  output=$(mktemp -p "$scratch")
  logd "$@" >"$output" 2>&1 &
  pid=$!
  await grep -q '^Next: ' "$output"
  url=$(sed -n 's/.*listening on //p' "$output")
}

# serve runs a log at the same URL each time.
serve() {
  start --listen "${address:-127.0.0.1:0}" --admin-token-env ADMIN_TOKEN --data "$@"
  address=${url#http://}
}

stop() { kill "${1:-$pid}"; wait "${1:-$pid}"; }
get() { curl -fsS -H "Authorization: Bearer ${2:-$ADMIN_TOKEN}" "$url$1"; }
admin() { logctl admin "$@" --log-url "$url" --token-env ADMIN_TOKEN; }
vkey() { get "$1/.well-known/agent-custody-log.json" | jq -r '.keys[0].vkey'; }
head_of() { get "$1/root" | jq -r '"\(.treeSize):\(.rootHash)"'; }

# hashes WORD COUNT prints leaf hashes that are text, so that they compress and can be found in a file.
hashes() { seq -f "$1 %0$((31 - ${#1}))g" "$2" | tr -d '\n' | od -An -v -tx1 -w32 | tr -d ' '; }

# append PREFIX WORD COUNT [TOKEN]
append() {
  hashes "$2" "$3" | jq -Rn '{leaves: [{leafHash: inputs}]}' |
    curl -fsS -o /dev/null ${4:+-H "Authorization: Bearer $4"} --data-binary @- "$url$1/append-batch"
}

# overwrite FILE OLD NEW changes every occurrence in place, so that a running logd sees it.
overwrite() {
  for offset in $(grep -boaF "$2" "$1" | cut -d: -f1); do
    printf %s "$3" | dd of="$1" bs=1 seek="$offset" conv=notrunc status=none
  done
}

# commands prints a line for each command and flag that --help lists, with the kind of the flag's value.
commands() {
  local help
  help=$("$@" --help)
  sed -n '/^Flags:/,$p' <<<"$help" | sed -En "
    s/^  (-\w), (--[a-z-]+)( [A-Za-z:]+)?  .*/$* \1\3\n$* \2\3/p
    s/^      --[a-z-]+( [A-Za-z:]+)?  .*; also (--[a-z-]+).*/&\n$* \2\1/
    s/^      (--[a-z-]+)( [^ ]+)?  [^\n]*/$* \1\2/p"
  for name in $(sed -n '/^Available Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' <<<"$help"); do
    commands "$@" "$name"
  done
}

# add_tenants gives the running log a register with each action in its journal.
add_tenants() {
  admin add acme --log-id "$1/acme"
  admin mint acme --label live >acme.token
  admin mint acme --label revoked >revoked.token
  admin revoke acme "$(tr -d '\n' <revoked.token | sha256sum | cut -c1-16)"
  admin plan acme team --quota 5000 --rate 900
  admin disable acme
  admin enable acme
  admin add closed --log-id "$1/closed"
  admin mint closed >closed.token
  admin disable closed
  ACME_TOKEN=$(cat acme.token)
  export ACME_TOKEN
}

rotate() {
  cp "$1/log.key" retired.key
  vkey "" >retired.vkey
  logd rotate --data "$1" --overlap 0
  await test ! -e "$1/rotation.json"
  vkey "" >log.vkey
  vkey /t/acme >acme.vkey
}

# record_answers saves what the running log says of its content.
record_answers() {
  head_of "" >default.head
  head_of /t/acme >acme.head
  {
    for route in /{,t/acme/}{root,leaves,checkpoints,.well-known/agent-custody-log.json}; do
      get "$route" "$ACME_TOKEN" | jq --arg route "$route" '{($route): .}'
    done
    for route in /admin/{tenants,tenants/acme/tokens,audit,"usage?month=$(date -u +%Y-%m)"}; do
      get "$route" | jq --arg route "$route" '{($route): .}'
    done
  } | jq -s add >answers.json
}

make_receipts() {
  mkdir "$set/receipts" && cd "$set/receipts"
  cp "$here"/../../../../examples/{receipt.json,issuer.pub,agent-receipts/{receipts.jsonl,signing.key.pub}} .
  echo 'logged under the first key' >before.txt
  echo 'logged under the second key' >after.txt
  echo 'logged by a tenant' >tenant.txt
}

# A witnessed log in a data directory, and all that others keep of it.
make_directory() {
  local id=example.com/directory receipts=../receipts
  mkdir "$set/directory" && cd "$set/directory"
  start witness --data witness --name example.org/witness --listen 127.0.0.1:0 --poll 100ms
  witness_pid=$pid witness=$url
  echo "$witness" >witness.url
  printf 'witness w %s\nquorum w\n' "$(cat witness/witness.vkey)" >policy.txt

  serve data --log-id $id
  echo "$url" >log.url
  add_tenants $id
  logd witness add --data witness --log-url "$url" --log-vkey "$(vkey /t/acme)"
  await curl -fsS "$witness/default/state.json"
  stop
  serve data --witness "$witness"
  local submit=(logctl submit --log-url "$url" --policy policy.txt --proofs proofs)
  "${submit[@]}" $receipts/receipt.json $receipts/before.txt
  "${submit[@]}" $receipts/receipts.jsonl --issuer-key $receipts/signing.key.pub
  append "" leaf 600
  append /t/acme acme 3 "$ACME_TOKEN"
  XDG_STATE_HOME=$PWD/state logctl verify $receipts/before.txt --log-url "$url"
  stop
  cp -a data unrotated
  cp -a data overlap
  logd rotate --data overlap --overlap 876000h

  serve data --witness "$witness"
  rotate data
  "${submit[@]}" $receipts/after.txt
  logctl submit $receipts/tenant.txt --log-url "$url/t/acme" --token-env ACME_TOKEN --policy policy.txt --proofs acme-proofs
  head_of "" >older.head
  stop
  cp -a data older

  serve data --witness "$witness"
  append "" last 2
  logctl pack $receipts/{receipt.json,receipts.jsonl} --issuer-key $receipts/issuer.pub --issuer-key $receipts/signing.key.pub \
    --log-url "$url" --policy policy.txt --out receipts.pack
  logctl monitor --log-url "$url" --once --mirror mirror
  XDG_STATE_HOME=$PWD/state logctl monitor --log-url "$url" --once
  await cosigned_newest
  record_answers
  logctl backup --log-url "$url" --token-env ADMIN_TOKEN --out backup
  get /admin/backup >backup.stream
  stop

  # The same key signs another history, and both the witness and a verifier are shown it.
  cp -a older forked
  address='' serve forked
  append "" fork 2
  stop
  address=$(sed 's|http://||' log.url)
  cp -a state "$scratch/deceived"
  for copy in older forked; do
    cp -a $copy "$scratch/$copy"
    serve "$scratch/$copy"
    XDG_STATE_HOME=$scratch/deceived exits 1 logctl verify $receipts/after.txt --log-url "$url"
    if [ $copy = forked ]; then await alarm_is fork; fi
    stop
  done
  mkdir evidence
  for kind in fork shrunk; do cp "$scratch"/deceived/receiptlog/evidence/$kind-*.json evidence/$kind.json; done
  curl -fsS "$witness/default/ALARM.json" >alarm.json
}

cosigned_newest() { [ "$(get /witnesses | jq '.witnesses[0].treeSize')" = "$(get /root | jq .treeSize)" ]; }
alarm_is() { [ "$(curl -fsS "$witness/default/ALARM.json" | jq -r .kind)" = "$1" ]; }

# Copies of that log, each stopped for another reason.
make_stops() {
  local from=../directory
  mkdir "$set/stopped" && cd "$set/stopped"
  address=

  cp -a $from/older contradicted
  serve contradicted --witness "$witness"
  stop
  stop "$witness_pid"
  logctl backup --data contradicted --out contradicted-backup

  cp -a $from/older behind
  cp $from/data/last-signed behind/
  exits 1 logd --data behind --listen 127.0.0.1:0
  logctl backup --data behind --out behind-backup

  cp -a $from/data damaged
  serve damaged
  overwrite damaged/log.db 'leaf 000000000000000000000000100' LEAF
  exits 22 get /tile/0/000
  await grep -qaF '"stop"' damaged/log.db
  stop

  logctl import $from/backup --data resumed
  logctl resume --data resumed --last-head "$(cat $from/default.head)"

  cp -a $from/data moved
  logctl import moved --data moved-to --move
  logctl backup --data moved --out moved-backup

  # A tenant's bad last-signed file ends a move after the default log has stopped.
  cp -a $from/data half-moved
  echo damaged >half-moved/tenants/acme/last-signed
  exits 2 logctl import half-moved --data half-moved-to --move
  cp {$from/data,half-moved}/tenants/acme/last-signed

  # A tenant's bad store ends a restore after the default log has been begun.
  cp -a $from/backup "$scratch/bad-backup"
  overwrite "$scratch/bad-backup/tenants/acme/log.db" 'acme 0000' ACME
  exits 1 logctl import "$scratch/bad-backup" --data unfinished-installation
}

# Imports into a tenant, of each other kind of source, that a limit on the size of files cut short.
make_unfinished() {
  mkdir "$set/unfinished" && cd "$set/unfinished"
  address=
  serve data --log-id example.com/unfinished
  stop
  cp -a data "$scratch/source"
  serve "$scratch/source"
  for name in single mirrored; do
    admin add $name
    append /t/$name bulk 5000 "$(admin mint $name)"
  done
  head_of /t/single >bulk.head
  logctl monitor --log-url "$url/t/mirrored" --once --mirror mirror
  admin disable mirrored
  stop
  logctl backup --data "$scratch/source" --out backup
  hashes bulk 5000 | jq -Rc '{pruned: .}' >log.jsonl
  (
    ulimit -f 160
    exits 2 logctl import backup --data data --tenant single
    exits 2 logctl import mirror --data data --tenant mirrored
    exits 2 logctl import log.jsonl --data data --tenant custody
  )
}

use_database() {
  createdb "$1"
  export DATABASE_URL="postgres://postgres@/$1?host=$PGHOST"
}

# Without psql's own commands, any client can load a dump.
dump() { pg_dump --no-owner --rows-per-insert 1000 "$1" | grep -v '^[\]'; }

make_postgres() {
  local id=example.com/postgres receipts=../receipts db=(--db-env DATABASE_URL)
  mkdir "$set/postgres" "$PGHOST" && cd "$set/postgres"
  if [ "$(id -u)" = 0 ]; then chmod 711 "$scratch" && chown postgres "$PGHOST"; fi
  as_postgres "$(command -v initdb)" -D "$PGHOST/data" -U postgres --auth trust --no-sync --no-locale -E UTF8 >/dev/null
  as_postgres "$(command -v pg_ctl)" -D "$PGHOST/data" -l "$PGHOST/log" -o "-k $PGHOST -c listen_addresses=" -w start

  use_database live
  address=
  serve node "${db[@]}" --log-id $id
  add_tenants $id
  logctl submit $receipts/before.txt --log-url "$url" --proofs proofs --log-key node/log.pub --log-id $id
  append "" leaf 300
  append /t/acme acme 3 "$ACME_TOKEN"
  rotate node
  logctl submit $receipts/after.txt --log-url "$url" --proofs proofs --log-key log.vkey
  logctl submit $receipts/tenant.txt --log-url "$url/t/acme" --token-env ACME_TOKEN --proofs acme-proofs --log-key acme.vkey
  stop
  serve node "${db[@]}" # a start dates the default tenant by its current key
  record_answers
  stop
  dump live >live.sql
  logctl backup "${db[@]}" --out "$scratch/postgres-backup"

  # The node goes on, and then meets a restored database that lacks some of what it signed.
  cp -a node later-node
  serve later-node "${db[@]}"
  admin add behind
  admin add lost
  token=$(admin mint behind)
  append /t/behind behind 1 "$token"
  head_of /t/behind >behind.head
  dump live >"$scratch/older.sql"
  append /t/behind behind 2 "$token"
  append /t/lost lost 1 "$(admin mint lost)"
  stop
  use_database stopped
  psql -q -v ON_ERROR_STOP=1 -f "$scratch/older.sql" -c 'DELETE FROM receiptlog.nodes' stopped >/dev/null
  overwrite later-node/tenants/acme/last-signed size SIZE
  serve later-node "${db[@]}"
  stop
  rm -r later-node
  dump stopped >stopped.sql
  logctl backup "${db[@]}" --out stopped-backup

  use_database copied
  logctl import "$scratch/postgres-backup" "${db[@]}"
  logctl resume "${db[@]}" --tenant acme --last-head "$(cat acme.head)"
  dump copied >copied.sql

  DATABASE_URL=${DATABASE_URL/copied/live} logctl import --from-db-env DATABASE_URL --data "$scratch/moved" --move
  dump live >moved.sql
}

make_receipts
make_directory
make_stops
make_unfinished
make_postgres

cd "$set"
if grep -rlaF "$scratch" .; then echo "these files name a path of this machine" >&2; exit 1; fi
mkdir "$out"
{ commands logd; commands logctl; } >"$out/flags.txt"
for part in *; do tar --sort=name --owner=0 --group=0 --numeric-owner -c "$part" | gzip -9n >"$out/$part.tar.gz"; done
