#!/usr/bin/env bash
# The last step of action.yml. Its inputs arrive in the environment, and stay data.
# Written for bash 3.2, which macOS runners have.
set -eo pipefail

logctl=$RUNNER_TEMP/receiptlog/logctl
report=$(mktemp "$RUNNER_TEMP/receiptlog-report.XXXXXX")
unset LOGCTL_TRUST # the inputs alone say whom to trust

# add INPUT PREFIX TEXT adds an argument for each line of TEXT that is not blank.
# There must be one, or an unset variable in the workflow would turn a check off.
add() {
  local line before=${#args[@]}
  if [[ $3 == '(not given)' ]]; then return; fi
  while read -r line; do
    if [[ -n $line ]]; then args+=("$2$line"); fi
  done <<<"${3//$'\r'/}"
  if ((${#args[@]} == before)); then problem="the input $1 is empty: give it a value, and check any secret or variable that it names"; fi
}

# many INPUT TEXT is add for the flag of that name.
many() { add "$1" "--$1=" "$2"; }

# one INPUT TEXT is many for a flag that takes one value, of which logctl would keep the last.
one() {
  local before=${#args[@]}
  many "$1" "$2"
  if ((${#args[@]} > before + 1)); then problem="the input $1 has several lines: give one value"; fi
}

# switch INPUT TEXT leaves it to logctl to refuse what is neither true nor false,
# so that a typing mistake cannot turn a check off.
switch() {
  if [[ $2 != false ]]; then one "$1" "$2"; fi
}

# as_of TEXT is one for the input until. logctl's own default is now, and the action's is the event.
as_of() {
  case ${1//[[:space:]]/} in
    '(notgiven)') args+=(--as-of-event) ;;
    [Nn][Oo][Ww]) ;;
    *) one until "$1" ;;
  esac
}

# refuse_links PATH... keeps a pull request from passing off another directory's receipts as its own.
refuse_links() {
  local path
  for path; do
    path=${path#"$GITHUB_WORKSPACE"/}
    while [[ $path != /* ]]; do
      if [[ -L $path ]]; then problem="$path is a symbolic link: the input path must lead to the receipts themselves"; fi
      if [[ $path != */* ]]; then break; fi
      path=${path%/*}
    done
  done
}

verify() {
  args=()
  one trust "$INPUT_TRUST"
  many issuer-key "$INPUT_ISSUER_KEY"
  if ((${#args[@]} == 0)) && [[ -z $problem ]]; then problem="give the input trust or issuer-key, to say whose receipts these must be"; fi
  many principal-key "$INPUT_PRINCIPAL_KEY"
  many approval-key "$INPUT_APPROVAL_KEY"
  many log-key "$INPUT_LOG_KEY"
  one log-url "$INPUT_LOG_URL"
  one log-id "$INPUT_LOG_ID"
  one pin "$INPUT_PIN"
  one policy "$INPUT_POLICY"
  one from "$INPUT_FROM"
  one to "$INPUT_TO"
  one since "$INPUT_SINCE"
  as_of "$INPUT_UNTIL"
  many except "$INPUT_EXCEPT"
  one max-delay "$INPUT_MAX_DELAY"
  switch complete "$INPUT_COMPLETE"
  switch slice "$INPUT_SLICE"
  switch allow-partial "$INPUT_ALLOW_PARTIAL"
  args+=(--)
  local flags=${#args[@]}
  add path '' "$INPUT_PATH"
  refuse_links "${args[@]:flags}"
  if [[ -n $problem ]]; then
    echo "error: $problem" >&2
    return 2
  fi
  "$logctl" verify --repository --markdown "${args[@]}"
}

args=(--token-env=INPUT_GITHUB_TOKEN) problem=
add comment-author --author= "$INPUT_COMMENT_AUTHOR"
comment_args=("${args[@]}")

# What is printed from here on quotes the files under review, so the
# runner must not take any of it for a workflow command.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$resume"
code=0
{ verify >"$report"; } 2>&1 || code=$? # one stream, so that the runner sees it in order
if [[ ! -s $report ]]; then # or the comment would keep an earlier verdict
  printf '%s\n' '<!-- agent-custody -->' '## agent-custody receipts' '' \
    '**Not verified.** The check could not be run. The log of the job says why.' >"$report"
  if ((code == 0)); then code=1; fi
fi
cat "$report"
echo "::$resume::"

cat "$report" >>"$GITHUB_STEP_SUMMARY" || echo '::warning::could not write the job summary'

"$logctl" comment "${comment_args[@]}" -- "$report" || echo '::warning::could not keep the comment'
exit "$code"
