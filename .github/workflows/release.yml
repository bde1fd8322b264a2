# Builds a wheel and an archive for each platform. For a tag, they become a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # On Linux it builds in a container with an old C library, so that the program runs on most distributions.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --out dist
      - name: Install the wheel, run it, and archive the same program
        env:
          TARGET: ${{ matrix.target }}
        run: |
          python3 -m venv "$RUNNER_TEMP/fresh"
          "$RUNNER_TEMP/fresh/bin/pip" install --no-index dist/*.whl
          "$RUNNER_TEMP/fresh/bin/lostwrite" run --out "$RUNNER_TEMP/report"
          mkdir "$RUNNER_TEMP/archive" archives
          cp "$RUNNER_TEMP/fresh/bin/lostwrite" LICENSE-APACHE LICENSE-MIT README.md "$RUNNER_TEMP/archive"
          tar -czf "archives/lostwrite-$TARGET.tar.gz" -C "$RUNNER_TEMP/archive" .
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: |
            dist/*.whl
            archives/*.tar.gz

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          mkdir files
          mv dist/* archives/* files
          (cd files && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." files/* SHA256SUMS
