name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # PyPI's PyTorch for Linux is a CUDA build of several GB.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.x"
      - run: pip install build cibuildwheel
      - run: python -m build --sdist
      - name: Build one abi3 wheel from the source archive
        run: cibuildwheel --output-dir dist dist/*.tar.gz
        env:
          CIBW_BUILD: cp311-manylinux_*
          CIBW_ARCHS: native
      - name: Try it on the newest Python and PyTorch
        run: tools/check_wheel.sh dist/*.whl
        env:
          TORCH: torch
      - uses: actions/upload-artifact@v4
        with:
          name: tilework-${{ matrix.runner }}
          path: dist/
