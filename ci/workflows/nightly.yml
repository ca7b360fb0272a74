# Judges the Go reference operator on every kind of cluster. To use it, copy it to .github/workflows/.
name: nightly

on:
  schedule:
    - cron: "41 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Built once, because shards whose image digests differ cannot be merged.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: fixtures/go-operator/go.mod
          cache-dependency-path: fixtures/go-operator/go.sum
      - run: cargo build --release --locked
      - run: make -C fixtures/go-operator docker-build
      - name: Pack them, since an artifact loses file modes
        run: |
          docker save -o images.tar gadget-operator:1.0.0 gadget-operator:1.1.0
          tar -cf programs.tar target/release/orphanproof fixtures/go-operator/bin/manager
      - uses: actions/upload-artifact@v6
        with:
          name: build
          path: "*.tar"
          retention-days: 3

  shard:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        cluster: [local, kind, k3s]
        kubernetes: ["1.29", "1.32", "1.34"]
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: build
      - run: tar -xf programs.tar
      - if: matrix.cluster != 'local'
        run: docker load -i images.tar
      - uses: ./ci/action
        with:
          binary: target/release/orphanproof
          file: fixtures/go-operator/orphanproof-upgrade.yaml
          profile: all
          cluster: ${{ matrix.cluster }}
          kubernetes-version: ${{ matrix.kubernetes }}
          shard: ${{ matrix.shard }}/3
          artifact: shard-${{ matrix.cluster }}-${{ matrix.kubernetes }}-${{ matrix.shard }}

  merge:
    needs: [build, shard]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    strategy:
      fail-fast: false
      matrix:
        cluster: [local, kind, k3s]
        kubernetes: ["1.29", "1.32", "1.34"]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: build
      - run: tar -xf programs.tar
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-${{ matrix.cluster }}-${{ matrix.kubernetes }}-*
          path: shards
      - uses: ./ci/action
        with:
          binary: target/release/orphanproof
          merge: shards
          artifact: report-${{ matrix.cluster }}-${{ matrix.kubernetes }}
