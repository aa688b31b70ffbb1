name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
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

  kind:
    name: Install the chart on kind with Flux
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with: {install_only: true}
      - uses: fluxcd/flux2/action@v2.9.0
        with: {version: 2.9.0}
      - name: Follow the tutorial
        run: |
          awk '/^```/ { is_command = $0 == "```sh"; next } is_command' docs/tutorial.md > "$RUNNER_TEMP/tutorial.sh"
          bash -euxo pipefail "$RUNNER_TEMP/tutorial.sh"
      - run: kubectl get configmap api -o jsonpath='{.data.version}' | grep '^2.0.0'
      - if: failure()
        run: kubectl logs deployment/platform-mesh-operator --namespace platform-mesh-system

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Check the dependencies for advisories, licences and sources
        uses: EmbarkStudios/cargo-deny-action@v2
      - run: cargo package --workspace --locked

  macos:
    name: Check that the command line builds on macOS
    runs-on: macos-15
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo check --locked --package platform-mesh-operator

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
