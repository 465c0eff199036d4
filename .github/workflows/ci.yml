name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    env:
      # PyPI's torch for Linux brings several gigabytes of CUDA.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The script also installs from a clone of the checkout.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run
