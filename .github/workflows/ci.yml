name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      # scripts/setup.sh takes arm64 packages from the system's own mirror. Debian's has them, and Ubuntu's does not.
      image: rust:1.95-bookworm
      # Tests kill workers' parents, and something must reap the orphans.
      options: --init
      volumes:
        - /usr/local/lib/android:/unused/android
        - /usr/share/dotnet:/unused/dotnet
    steps:
      - name: Make room for the models, the toolchains and the builds
        run: find /unused -mindepth 2 -delete

      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install what scripts/setup.sh does not
        run: |
          rustup component add clippy rustfmt
          rustup target add aarch64-unknown-linux-gnu aarch64-linux-android
          apt-get update -qq
          apt-get install -qq --no-install-recommends python3-dev python3-venv zstd

      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      - name: Cache the models, the drivers and the Python environment
        uses: actions/cache@v4
        with:
          # .data/generated is left out, since a fresh checkout makes it stale.
          path: |
            .venv
            .data/arm64
            .data/etcd
            .data/hub
            .data/intel
            .data/models
          key: tools-${{ hashFiles('requirements.txt', 'scripts/setup.sh', 'bench/models/store.py', 'bench/models/export.py') }}

      - name: Cache the crates and their builds
        uses: actions/cache@v4
        with:
          path: |
            /usr/local/cargo/registry
            target
          key: cargo-${{ hashFiles('Cargo.lock', 'Cargo.toml', '.github/workflows/ci.yml') }}

      - run: .ci/run
