# For an operator's repository: copy to .github/workflows/.
# It expects orphanproof's source as the submodule tools/orphanproof.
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
          submodules: true
          persist-credentials: false
      - name: Build what `run:` in orphanproof.yaml starts
        run: make build
      - uses: ./tools/orphanproof/ci/action
        with:
          profile: ${{ github.event_name == 'schedule' && 'all' || 'core' }}
