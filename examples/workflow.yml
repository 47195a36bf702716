# Save this as .github/workflows/receipts.yml. A pull request runs its own copy of this
# file, unless a ruleset requires yours: docs/pull-requests.md says how to set that up.
name: receipts

on:
  pull_request:
    branches: [main] # only protected branches, since the trust file comes from the base

permissions:
  contents: read
  pull-requests: write # a fork's token cannot write, so its report is only in the job summary

# One run at a time writes the comment. A workflow that a ruleset requires must not use cancel-in-progress.
concurrency: receipts-${{ github.event.pull_request.number }}

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - name: Check out the trust file, from the base commit
        uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false

      - name: Check out the receipts, as data
        uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          path: pr
          persist-credentials: false

      - uses: receiptlog/receiptlog@main # replace main with a commit that you have read
        with:
          trust: base/.custody/team.trust
          # Each branch has a directory of its own, since chains that were merged earlier have grown since.
          path: pr/.custody/receipts/${{ github.head_ref }}
