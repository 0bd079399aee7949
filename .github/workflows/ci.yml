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
    container: python:3.12-bookworm  # Debian has the llvm-22 that the decoder is compared with
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with:
          repository: ROCm/aiter
          ref: f3be04a12a0cfd6b5e2c7a94edc774f1bc24460d  # the leaderboard's commit
          path: aiter-checkout
      - run: mv aiter-checkout "$RUNNER_TEMP/aiter"  # out of the tree, which is linted
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      # PyPI's torch is built for CUDA, and brings another Triton than the leaderboard's 3.6.
      - run: pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
      - run: HARNESS_TEST_AITER="$RUNNER_TEMP/aiter" .ci/run

  # These runners have no GPU, so the gate judges correctness, and gfx950's resources, counts and estimates.
  # docs/guides/gate.md has the workflow for a GPU runner.
  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
      - run: make setup
      - name: Gate
        # A pull request is checked out as a merge, whose first parent is the branch that it goes into.
        run: .venv/bin/harness gate HEAD^1 --estimate --markdown "$GITHUB_STEP_SUMMARY" --junit reports/gate.xml
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: gate
          path: |
            reports/gate.xml
            results/*.json
