name: receiptlog
description: Verify AI agents' receipts against a transparency log, and show the result on the pull request.

# docs/pull-requests.md says which of these must be out of the pull request's reach.
# An input that is given but empty, as from an unset variable, is an error. The runner
# passes a missing input as empty too, so the default (not given) tells the two apart.
inputs:
  path:
    description: The directories or files of receipts, one on each line.
    default: .custody/receipts
  trust:
    description: The trust file, which names the issuers, the log and its witnesses. Give this or issuer-key.
    default: (not given)
  issuer-key:
    description: The issuers' public key files, one on each line.
    default: (not given)
  principal-key:
    description: The public key files of those who sign grants, one on each line.
    default: (not given)
  approval-key:
    description: The public key files of those who approve calls, one on each line.
    default: (not given)
  log-url:
    description: The log to ask.
    default: (not given)
  log-id:
    description: The id that the log must have.
    default: (not given)
  pin:
    description: The key id that the log's key must have.
    default: (not given)
  log-key:
    description: The log's keys, one on each line, as public key files or C2SP verifier keys.
    default: (not given)
  policy:
    description: A tlog-policy file that names the log and the witnesses who must have cosigned.
    default: (not given)
  complete:
    description: >-
      If issuer, the receipts must be all that the trusted issuers logged.
      If true, every leaf of the log in the range must belong to one of them.
    default: 'false'
  from:
    description: Where that range starts, as for logctl verify --from.
    default: (not given)
  to:
    description: Where that range ends, as for logctl verify --to.
    default: (not given)
  since:
    description: Ask for all that the trusted issuers logged from this date or RFC 3339 time on.
    default: (not given)
  until:
    description: >-
      Judge as of this date or RFC 3339 time, or as of now if it is "now". The default is the time of the event less a
      grace of 5 minutes, rounded down to a whole minute. It does not apply with slice or to, or where no log is asked.
    default: (not given)
  except:
    description: The leaves of known strays that a complete set may lack, one on each line or with commas.
    default: (not given)
  slice:
    description: If true, ask only that a chain's receipts are logged, and not that it is whole.
    default: 'false'
  max-delay:
    description: Fail a receipt that is dated more than this, such as 10m, before it provably existed.
    default: (not given)
  allow-partial:
    description: If true, pass when nothing failed but something could not be checked.
    default: 'false'
  github-token:
    description: The token for the comment. If it is empty, only the job summary is written.
    default: ${{ github.token }}
  comment-author:
    description: The account that the token comments as. Nobody else's comment is edited.
    default: github-actions[bot]
  version:
    description: Ignored. logctl is built from the ref that the workflow names after the @.
    default: ''
    deprecationMessage: It is ignored, since logctl is built from the ref that the workflow names after the @.

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version: 1.26.x
        cache: false # its key would come from the files under review

    - name: Build logctl
      shell: bash
      env:
        ACTION_PATH: ${{ github.action_path }}
        GOWORK: 'off'
      run: go build -C "$ACTION_PATH" -buildvcs=false -o "$RUNNER_TEMP/receiptlog/" ./cmd/logctl

    - name: Verify the receipts
      shell: bash
      env:
        ACTION_PATH: ${{ github.action_path }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_TRUST: ${{ inputs.trust }}
        INPUT_ISSUER_KEY: ${{ inputs.issuer-key }}
        INPUT_PRINCIPAL_KEY: ${{ inputs.principal-key }}
        INPUT_APPROVAL_KEY: ${{ inputs.approval-key }}
        INPUT_LOG_URL: ${{ inputs.log-url }}
        INPUT_LOG_ID: ${{ inputs.log-id }}
        INPUT_PIN: ${{ inputs.pin }}
        INPUT_LOG_KEY: ${{ inputs.log-key }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_COMPLETE: ${{ inputs.complete }}
        INPUT_FROM: ${{ inputs.from }}
        INPUT_TO: ${{ inputs.to }}
        INPUT_SINCE: ${{ inputs.since }}
        INPUT_UNTIL: ${{ inputs.until }}
        INPUT_EXCEPT: ${{ inputs.except }}
        INPUT_SLICE: ${{ inputs.slice }}
        INPUT_MAX_DELAY: ${{ inputs.max-delay }}
        INPUT_ALLOW_PARTIAL: ${{ inputs.allow-partial }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        INPUT_COMMENT_AUTHOR: ${{ inputs.comment-author }}
      run: bash "$ACTION_PATH/internal/cli/action/run.sh"
