name: Version matrix

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  scenarios:
    name: host ${{ matrix.host }}, virtual ${{ matrix.virtual }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      # e2e/tests/versions.rs holds these to e2e/versions.json.
      matrix:
        host: ["1.29", "1.30", "1.31", "1.32", "1.33", "1.34"]
        virtual: ["1.29", "1.30", "1.31", "1.32", "1.33", "1.34"]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo matrix --all "$PAIR" >> "$GITHUB_STEP_SUMMARY"
      - run: cargo matrix --virtual-scheduler "$PAIR" >> "$GITHUB_STEP_SUMMARY"
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      PAIR: ${{ matrix.host }}:${{ matrix.virtual }}
