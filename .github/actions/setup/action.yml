name: Set up Python
description: Makes .venv with uv in it, and puts it on PATH.
inputs:
  tested:
    description: Whether to install requirements/tested.txt, with the CPU build of torch.
    default: "true"
  python:
    description: The newest releases of JAX and Flax need a newer Python than the tested ones.
    default: "3.11"
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python }}
    - shell: bash
      run: |
        python -m venv .venv
        .venv/bin/pip install --quiet --constraint requirements/tested.txt uv
        echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
    # All jobs share this one cache, so that it leaves room for the nightly histories.
    - if: inputs.tested == 'true'
      uses: actions/cache@v5
      with:
        path: ~/.cache/tested-packages
        key: tested-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('requirements/tested.txt') }}
    - if: inputs.tested == 'true'
      shell: bash
      run: >-
        uv pip install --cache-dir ~/.cache/tested-packages --torch-backend cpu
        --requirements requirements/tested.txt
