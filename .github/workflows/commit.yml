name: commit

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# A new push ends the run of its pull request, but every commit of main is checked.
concurrency:
  group: commit-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: make check
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/publish
        with:
          name: report

  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: make lint test installs

  replays:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      # It supplies the old interpreters that the old releases need.
      - uses: mamba-org/setup-micromamba@v3
      - run: make replays
