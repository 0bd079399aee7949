# Copy this file to .github/workflows/ in aiter's repository. docs/guides/aiter.md of mxfp4-harness explains it.
name: Audit the MXFP4 GEMMs

on: pull_request

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          path: aiter
          fetch-depth: 2
          submodules: true  # so that CK is built on the library that aiter pins
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.HARNESS_REPOSITORY }}
          path: harness
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/cache@v5
        with:
          path: ~/.cache/mxfp4-harness
          key: audit-${{ github.run_id }}
          restore-keys: audit-
      - name: Install the harness
        run: |
          make -C harness setup
          echo "$PWD/harness/.venv/bin" >> "$GITHUB_PATH"
      - name: Audit
        working-directory: aiter
        # A pull request is checked out as a merge, whose first parent is the branch that it goes into.
        run: >-
          harness audit --since HEAD^1 --accepted .github/audit-accepted.csv
          --markdown "$GITHUB_STEP_SUMMARY" --junit reports/audit.xml
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: audit
          path: |
            aiter/reports/audit.xml
            aiter/results/*.json
