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

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: azure/setup-helm@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag platform-mesh-operator .
      - name: Run it as the chart does
        run: docker run --rm --read-only --cap-drop ALL platform-mesh-operator --version
      - run: docker build --target runner --tag platform-mesh-operator-runner .
      - run: docker run --rm --read-only --cap-drop ALL --entrypoint tofu platform-mesh-operator-runner version

  chart:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - run: helm lint --strict charts/platform-mesh-operator
      - run: helm package charts/platform-mesh-operator
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: platform-mesh-operator-*.tgz
