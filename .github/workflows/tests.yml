name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # With an engine, the tests start PostgreSQL through testcontainers.
      - run: docker info
      - run: make lint test test-long

  lowest:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      # The oldest releases have no wheels for the newest Python.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test-lowest

  tools:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends pgbouncer
      # The runner's image comes with Chrome.
      - run: google-chrome --version
      - run: make test-tools

  compose:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      COMPOSE_FILE: docker/compose.yaml
      POSTGRES_PASSWORD: only-for-this-run
      APP_PASSWORD: only-for-this-run
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --build --wait
      - run: docker compose run --rm sync demo
