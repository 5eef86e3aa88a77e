name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      budget:
        description: Search time for each shard
        default: 30m

permissions:
  contents: read

# Each night builds on the history that the one before it saved.
concurrency: nightly

jobs:
  search:
    strategy:
      fail-fast: false
      matrix:
        build: [tested, latest, nightly]
        target:
          - keras-tensorflow
          - keras-torch
          - keras-jax
          - tf-keras
          - torch
          - tensorflow
          - torch-distributed
          - flax
          - transformers
          - peft
        shard: [1, 2]
        include:
          - { target: keras-tensorflow, latest: keras tensorflow, nightly: keras-nightly tf-nightly }
          - { target: keras-torch, latest: keras torch, nightly: keras-nightly torch }
          - { target: keras-jax, latest: keras jax, nightly: keras-nightly jax }
          - { target: tf-keras, latest: tf-keras, nightly: tf-keras-nightly }
          - { target: torch, latest: torch, nightly: torch }
          - { target: tensorflow, latest: tensorflow, nightly: tf-nightly }
          - { target: torch-distributed, latest: torch safetensors, nightly: torch safetensors }
          - { target: flax, latest: flax optax orbax-checkpoint, nightly: flax optax orbax-checkpoint }
          - { target: transformers, latest: transformers torch, nightly: transformers torch }
          - { target: peft, latest: peft torch, nightly: peft torch }
    name: ${{ matrix.build }} ${{ matrix.target }} ${{ matrix.shard }}/2
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          tested: ${{ matrix.build == 'tested' }}
          python: ${{ matrix.build == 'tested' && '3.11' || '3.12' }}
      - run: uv pip install .
      - if: matrix.build == 'latest'
        run: uv pip install --torch-backend cpu ${{ matrix.latest }}
      - if: matrix.build == 'nightly' && !vars.NIGHTLY_INDEXES
        run: uv pip install --prerelease allow --torch-backend cpu ${{ matrix.nightly }}
      # torch and jax publish nightlies on indexes of their own; see docs/ci.md.
      - if: matrix.build == 'nightly' && vars.NIGHTLY_INDEXES
        run: uv pip install --prerelease allow ${{ matrix.nightly }}
        env:
          UV_EXTRA_INDEX_URL: ${{ vars.NIGHTLY_INDEXES }}
          UV_INDEX_STRATEGY: unsafe-best-match
      - uses: actions/cache/restore@v5
        with:
          path: reports/history
          key: history-${{ matrix.build }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-${{ matrix.build }}-
      - run: >-
          weightproof run --profile nightly --budget "$BUDGET"
          --target ${{ matrix.target }} --shard ${{ matrix.shard }}/2
        env:
          BUDGET: ${{ inputs.budget || '30m' }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.build }}-${{ matrix.target }}-${{ matrix.shard }}
          path: reports/latest
          retention-days: 3
          overwrite: true

  report:
    needs: search
    if: ${{ !cancelled() }}
    strategy:
      fail-fast: false
      matrix:
        build: [tested, latest, nightly]
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          tested: false
      - run: uv pip install .
      - uses: actions/cache/restore@v5
        id: history
        with:
          path: reports/history
          key: history-${{ matrix.build }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-${{ matrix.build }}-
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-${{ matrix.build }}-*
          path: shards
      - run: >-
          weightproof merge shards/* --history reports/history --out reports/latest
          --target keras-tensorflow,keras-torch,keras-jax,tf-keras,torch,tensorflow,torch-distributed,flax,transformers,peft
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: reports/history
          key: ${{ steps.history.outputs.cache-primary-key }}
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/publish
        with:
          name: report-${{ matrix.build }}

  tests:
    strategy:
      fail-fast: false
      matrix:
        suite: [history, slow, corpus]
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      # It supplies the old interpreters that the old releases need.
      - if: matrix.suite == 'history'
        uses: mamba-org/setup-micromamba@v3
      - run: make ${{ matrix.suite }}
