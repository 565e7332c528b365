name: data
on:
  push:
    branches: [main, master]
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
permissions:
  contents: read
env:
  DVC_NO_ANALYTICS: "1"
  HF_HUB_DISABLE_TELEMETRY: "1"
  HF_HUB_DISABLE_UPDATE_CHECK: "1"
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "PYTHON"
      - run: pip install -r requirements.txt
      - name: Fetch the inputs that `dvc add` tracks
        run: git ls-files -z '*.dvc' | xargs -0 --no-run-if-empty dvc pull
      - name: The data hashes and metrics still hold, and the remote has the data
        env:
          # A pull request rebuilds what it changes, and a push everything.
          SINCE: ${{ github.event.pull_request.base.sha }}
        run: tokmill check ${SINCE:+--since "$SINCE"} $(dvc config core.remote >/dev/null 2>&1 && echo --pushed)
      - name: No metric breaks a gate
        shell: bash
        env:
          # A new branch, or one that was forced, has no earlier commit to measure from.
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
          # A reviewer accepts looser rules with the label accept-rules, and a merge with [accept-rules] in its message.
          ACCEPT: >-
            ${{ contains(github.event.pull_request.labels.*.name, 'accept-rules')
            || contains(github.event.head_commit.message, '[accept-rules]') }}
        run: >-
          tokmill gate "$(git rev-parse -q --verify "$BASE^{commit}" || echo HEAD)"
          $([ "$ACCEPT" = true ] && echo --accept-rules) | tee -a "$GITHUB_STEP_SUMMARY"
