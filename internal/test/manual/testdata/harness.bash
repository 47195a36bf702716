# Runs one page's sh blocks in order, in one shell, in a directory that holds only examples/. Any command that fails,
# fails the page. The test has put free ports in place of 8787 to 8790, and "start" before each command that keeps running.
#
# A page's scene, in scenes/, does what its prose asks of the reader, and calls "next" to run a block in between. The blocks
# that it leaves run after it. A text block right after an sh block has lines that it must print.
set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "failed at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR

LOG_URL=http://$LOGD_LISTEN WITNESS_URL=http://$LOGD_WITNESS_LISTEN
blocks_run=0 running=()
trap 'for pid in "${running[@]}"; do cat "$HARNESS/output-$pid"; done' EXIT

# The programs on PATH stand for those that Go would build.
go() {
  case "$1 $2" in
  "run ./cmd/"*) "${2##*/}" "${@:3}" ;;
  "build ./cmd/"*) ln -s "$(type -P "${2##*/}")" . ;;
  *) echo "go $* cannot run here" >&2 && return 1 ;;
  esac
}

# A refusal that a reader would see on the screen must fail here.
curl() {
  [[ $* == *--fail* ]] || set -- --fail "$@"
  command curl --no-progress-meter "$@"
}

# await COMMAND...: repeats a command until it succeeds. The test's deadline ends it otherwise.
await() { until "$@" >/dev/null 2>&1; do sleep 0.05; done; }

# start COMMAND...: returns once a server listens, or a follower or a monitor has printed a result.
start() {
  if [[ $1 == go ]]; then set -- "${3##*/}" "${@:4}"; fi
  "$@" >"$HARNESS/output" 2>&1 &
  local pid=$!
  await test -e "$HARNESS/output"
  mv "$HARNESS/output" "$HARNESS/output-$pid"
  running+=("$pid")
  until grep -qE '^(Next: |logged |already )| is consistent at ' "$HARNESS/output-$pid"; do
    kill -0 "$pid"
    sleep 0.02
  done
}

# stop: ends what was started last, which must still be running and must exit with 0.
stop() {
  local pid=${running[-1]}
  kill "$pid"
  wait "$pid"
  unset 'running[-1]'
  cat "$HARNESS/output-$pid"
}

# next [TEXT]...: runs the next block, which must print each text.
next() {
  block_start=$(wc -c <"$TRANSCRIPT") block_prints=("$@")
  shift $#
  source "$HARNESS/block-$((++blocks_run))"
  printed "${block_prints[@]}"
}

# next_exits CODE [TEXT]...: the same, for a block that shows a failure.
next_exits() {
  local code=0
  block_start=$(wc -c <"$TRANSCRIPT")
  bash -euo pipefail "$HARNESS/block-$((++blocks_run))" || code=$?
  test "$code" = "$1"
  printed "${@:2}"
}

# printed [TEXT]...: each text has been printed since the last block began.
printed() {
  local text output shown
  mapfile -t shown <"$HARNESS/prints-$blocks_run"
  output=$(tail -c "+$((block_start + 1))" "$TRANSCRIPT")
  for text in "$@" "${shown[@]}"; do
    [[ $output == *"$text"* ]] || { echo "the block did not print: $text" >&2 && return 1; }
  done
}

# has_quorum: a witness has cosigned the log's tree.
has_quorum() { curl "$LOG_URL/ready" | jq -e .quorum; }

if [[ -e $1 ]]; then source "$1"; fi
while [[ -e $HARNESS/block-$((blocks_run + 1)) ]]; do next; done
while ((${#running[@]})); do stop; done
