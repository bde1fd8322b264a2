name: Pull request

on:
  pull_request:
  push:
    branches: [main]

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --locked
      - name: Run the action on a real server
        uses: ./
        with:
          args: --db postgres --guard per-key-timestamp

  # The image builds with the oldest Rust that Cargo.toml promises.
  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      COMPOSE_FILE: docker/compose.yaml
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: docker build --file docker/Dockerfile --tag lostwrite .
      - name: Run the nightly suite on the image's own servers
        run: docker run --rm --user "$(id -u):$(id -g)" --volume "$PWD/reports:/work/reports" lostwrite
      - name: Run it on the official images
        run: LOSTWRITE_USER="$(id -u):$(id -g)" LOSTWRITE_DURATION=10m docker compose run --build --rm lostwrite
      - name: Show the results
        if: ${{ !cancelled() && hashFiles('reports/*/summary.md') != '' }}
        run: |
          rm reports/latest
          cat reports/*/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: failure()
        with:
          name: reports
          path: reports
          retention-days: 7
