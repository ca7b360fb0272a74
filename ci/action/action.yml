name: orphanproof
description: Proves that a Kubernetes operator cleans up after itself.

inputs:
  file:
    description: The configuration. By default orphanproof.yaml.
  cluster:
    description: local (the default), kind, k3s or existing.
  profile:
    description: core (the default), lifecycle, resilience or all. Commas separate several.
  kubernetes-version:
    description: Such as "1.34", in quotes. Commas separate several.
  shard:
    description: I/N, to run only part I of N of the cases.
  baseline:
    description: An earlier report. Only errors that it does not have fail the step.
  repeat:
    description: Run everything this many times, and report a verdict that varies as flaky.
  args:
    description: More arguments, one on each line. No shell reads them.
  merge:
    description: A folder with a subfolder for each shard. If it is set, they are merged and nothing is run.
  out:
    description: The output folder.
    default: orphanproof-out
  artifact:
    description: >-
      The name under which the output folder is uploaded. A name that the workflow has used already fails the step.
      By default orphanproof-report, with the job's index after it in a matrix. If empty, nothing is uploaded.
    default: ${{ strategy.job-total > 1 && format('orphanproof-report-{0}', strategy.job-index) || 'orphanproof-report' }}
  binary:
    description: An orphanproof program to use. By default the release is downloaded; an unreleased commit is built, and cached.

outputs:
  verdict:
    description: pass, waived, skipped, inconclusive or fail; or error, if no report was written.
    value: ${{ steps.gate.outputs.verdict }}
  report:
    description: The output folder's absolute path; empty if no report was written.
    value: ${{ steps.gate.outputs.report }}

runs:
  using: composite
  steps:
    # It gives a key only if there is no release to download.
    - id: download
      name: Download orphanproof
      if: inputs.binary == ''
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/download"

    - id: cache
      if: steps.download.outputs.key != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/orphanproof/bin
        key: ${{ steps.download.outputs.key }}

    - name: Build orphanproof
      if: steps.download.outputs.key != '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/build"

    # Saved now, because a job that fails saves nothing at its end.
    - if: steps.download.outputs.key != '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/orphanproof/bin
        key: ${{ steps.download.outputs.key }}

    # Ubuntu's AppArmor blocks the user namespaces that an `entrypoint` needs. A self-hosted runner's settings are its owner's.
    - name: Allow user namespaces
      if: runner.os == 'Linux' && runner.environment == 'github-hosted'
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/allow-namespaces"

    - id: gate
      name: Run orphanproof
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/gate"
      env:
        INPUT_FILE: ${{ inputs.file }}
        INPUT_CLUSTER: ${{ inputs.cluster }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_KUBERNETES_VERSION: ${{ inputs.kubernetes-version }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_REPEAT: ${{ inputs.repeat }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_MERGE: ${{ inputs.merge }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_BINARY: ${{ inputs.binary }}

    - if: always() && inputs.artifact != '' && steps.gate.outputs.report != ''
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.gate.outputs.report }}
        if-no-files-found: error
