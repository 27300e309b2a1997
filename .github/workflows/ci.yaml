name: CI
on:
  push:
    branches: [main]
  pull_request:
  # Advisories come out whether or not the code changes.
  schedule:
  - cron: "17 4 * * 1"
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
    - run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
    - uses: Swatinem/rust-cache@v2
    # Ubuntu forbids the unprivileged network namespace that the scraping tests run in.
    - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - run: tests/run
    # Nothing else builds the fuzz targets.
    - run: cd tests/fuzz && cp manifest.toml Cargo.toml && cp ../../Cargo.lock . && cargo check

  deny:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
    - uses: actions/checkout@v4
    - uses: EmbarkStudios/cargo-deny-action@v2

  image:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
    - run: docker build --tag fleet-metrics . && docker run --rm fleet-metrics demo --once
    - run: docker build --tag karmada --target karmada . && docker run --rm karmada --help
