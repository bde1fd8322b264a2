# Runs a lostwrite suite every night, and as a release gate. This file stands alone: copy it into
# your repository and edit `env`. To gate a release, add this job and make the release `needs` it:
#
#   lostwrite:
#     uses: ./.github/workflows/nightly.yml
#     permissions: { contents: read, actions: read }
name: Nightly

on:
  schedule:
    - cron: 17 2 * * *
  workflow_call:
  workflow_dispatch:
    inputs:
      accept:
        description: Accept the differences from the last passing run, such as cells that were removed
        type: boolean
        default: false

env:
  # Where `cargo install` finds lostwrite. Outside its own repository: --git URL --rev COMMIT
  SOURCE: --path .
  # A built-in suite, or the path of yours.
  SUITE: nightly
  # Each becomes a --db. Leave it empty to use the suite's own.
  TARGETS: sqlite mongodb@7.0 mongodb@8.0 mysql@8.4 mysql@9 postgres@17 postgres@18
  # For each shard, and below its job's timeout.
  DURATION: 20m
  # The artifact that runs are compared with. Each copy of this file in a repository needs its own.
  BASELINE: lostwrite-baseline

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build lostwrite
        run: |
          rustup toolchain install stable --profile minimal
          read -ra source <<<"$SOURCE"
          cargo +stable install --locked --root "$RUNNER_TEMP" "${source[@]}" lostwrite
      - uses: actions/upload-artifact@v7
        with:
          name: lostwrite-program
          path: ${{ runner.temp }}/bin/lostwrite
          retention-days: 7
          overwrite: true

  shard:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # lostwrite fetches the servers with it.
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/download-artifact@v8
        with:
          name: lostwrite-program
          path: ${{ runner.temp }}/bin
      - name: Run the shard
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        run: |
          chmod +x "$RUNNER_TEMP/bin/lostwrite"
          read -ra targets <<<"$TARGETS"
          "$RUNNER_TEMP/bin/lostwrite" run "$SUITE" "${targets[@]/#/--db=}" --duration "$DURATION" \
            --seed "$GITHUB_RUN_ID" --shard "$SHARD/$SHARDS" --out "$RUNNER_TEMP/shards/$SHARD"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: lostwrite-shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shards
          retention-days: 7
          overwrite: true

  report:
    needs: [build, shard]
    # A night that failed needs its report most.
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      actions: read
    env:
      DEFAULT_BRANCH: ${{ github.event.repository.default_branch || github.ref_name }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: lostwrite-program
          path: bin
      - uses: actions/download-artifact@v8
        with:
          pattern: lostwrite-shard-*
          merge-multiple: true
          path: shards
      - name: Merge the shards
        run: |
          chmod +x bin/lostwrite
          status=0
          bin/lostwrite report shards/* --out report || status=$?
          { cat report/summary.md || echo "The shards could not be merged. The log says why."; } >>"$GITHUB_STEP_SUMMARY"
          exit "$status"
      # The last run that passed, so that a regression does not become the norm by lasting two nights.
      - name: Compare with the last passing run
        if: ${{ !cancelled() && hashFiles('report/summary.json') != '' }}
        continue-on-error: ${{ inputs.accept == true }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          last=$(gh api --paginate "repos/$GITHUB_REPOSITORY/actions/artifacts?name=$BASELINE&per_page=100" |
            jq --slurp --arg branch "$DEFAULT_BRANCH" '
              [.[].artifacts[] | select(.expired | not)
                | select(.workflow_run | .head_branch == $branch and .head_repository_id == .repository_id)]
              | max_by(.created_at) | .workflow_run.id // empty')
          if [ -z "$last" ]; then
            echo "No passing run on the default branch is kept, so nothing was compared." | tee -a "$GITHUB_STEP_SUMMARY"
            exit 0
          fi
          gh run download "$last" --repo "$GITHUB_REPOSITORY" --name "$BASELINE" --dir baseline
          status=0
          bin/lostwrite compare baseline report --out report/compare || status=$?
          cat report/compare/compare.md >>"$GITHUB_STEP_SUMMARY"
          exit "$status"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && hashFiles('report/summary.json') != '' }}
        with:
          name: lostwrite-report
          path: report
          retention-days: 14
          overwrite: true
      - name: Keep a passing run as the baseline
        uses: actions/upload-artifact@v7
        if: ${{ needs.shard.result == 'success' && github.ref_name == env.DEFAULT_BRANCH }}
        with:
          name: ${{ env.BASELINE }}
          path: report/summary.json
          overwrite: true
