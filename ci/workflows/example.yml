# For an operator's repository: copy to .github/workflows/.
# Replace OWNER with the account that hosts orphanproof, and TAG with a release's tag.
name: cleanup

on:
  pull_request:
  schedule:
    - cron: "23 3 * * *"

permissions:
  contents: read

jobs:
  orphanproof:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build what `run:` in orphanproof.yaml starts
        run: make build
      - uses: OWNER/orphanproof/ci/action@TAG
        with:
          profile: ${{ github.event_name == 'schedule' && 'all' || 'core' }}
