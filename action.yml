name: lostwrite
description: Runs a lostwrite suite, shows its summary, and keeps its report

inputs:
  args:
    description: What follows `lostwrite run`, such as `suite.toml --duration 5m`. It is split at spaces
    required: true
  working-directory:
    description: Where to run it
    default: .
  artifact:
    description: The name under which the report is uploaded
    default: lostwrite-report

outputs:
  report:
    description: The folder that holds report.html, junit.xml and the counterexamples
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    # lostwrite installs database servers with it.
    - uses: mamba-org/setup-micromamba@v3
      with:
        init-shell: none
    - name: Install lostwrite
      shell: bash
      env:
        REPOSITORY: ${{ github.action_repository }}
        REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/.github/install-for-action" "$REPOSITORY" "$REF"'
    - name: Run lostwrite
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
      run: |
        report=$(mktemp -d "$RUNNER_TEMP/lostwrite.XXXXXX")
        echo "report=$report" >>"$GITHUB_OUTPUT"
        read -ra args <<<"$ARGS"
        status=0
        lostwrite run "${args[@]}" --out "$report" || status=$?
        [ ! -f "$report/summary.md" ] || cat "$report/summary.md" >>"$GITHUB_STEP_SUMMARY"
        exit "$status"
    - if: ${{ !cancelled() && steps.run.outputs.report != '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.run.outputs.report }}
