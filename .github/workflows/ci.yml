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
  PYTEST_ADDOPTS: -p tests.support.no_skips

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - run: make lint
      - run: make test
      - run: .venv/bin/pytest -q --timeout 900 tests/real/test_install.py

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag tieline .
      - name: Start it, and wait until it is healthy
        run: |
          docker run --detach --name tieline --health-interval 2s tieline
          until [ "$(docker inspect --format '{{.State.Health.Status}}' tieline)" != starting ]; do sleep 1; done
          docker exec tieline tieline status
