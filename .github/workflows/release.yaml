name: Release

# A tag such as v0.2.0 publishes that version. docs/releasing.md has the settings that this needs.
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      version: ${{ steps.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - id: check
        name: Check that the tag, the crates and the chart have one version
        env:
          REGISTRY: ${{ vars.REGISTRY }}
        run: |
          : "${REGISTRY:?set this variable of the repository to a host and a path}"
          version=${GITHUB_REF_NAME#v}
          chart=charts/platform-mesh-operator/Chart.yaml
          has() { grep -qxF "$1" "$2" || { echo "::error::$2 lacks the line: $1"; exit 1; }; }
          has "version = \"$version\"" Cargo.toml
          has "version: $version" $chart
          has "appVersion: $version" $chart
          echo "version=$version" >> "$GITHUB_OUTPUT"

  checks:
    needs: version
    uses: ./.github/workflows/ci.yaml

  binaries:
    needs: version
    strategy:
      matrix:
        include:
          # The older container gives binaries that need an older glibc.
          - {runner: ubuntu-24.04, container: "rust:1.95-bookworm", platform: linux-amd64}
          - {runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm", platform: linux-arm64}
          - {runner: macos-15, container: "", platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 30
    env:
      ARCHIVE: platform-mesh-operator-${{ needs.version.outputs.version }}-${{ matrix.platform }}.tar.gz
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo build --locked --release --package platform-mesh-operator
      - run: target/release/platform-mesh-operator render --strict -f examples/platform.yaml
      - run: tar -czf "$ARCHIVE" LICENSE -C target/release platform-mesh-operator
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: ${{ env.ARCHIVE }}

  images:
    needs: [version, checks, binaries]
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      TAG: ${{ needs.version.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag "$REGISTRY/platform-mesh-operator:$TAG" .
      - run: docker build --target runner --tag "$REGISTRY/platform-mesh-operator-runner:$TAG" .
      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_TOKEN"
      - run: docker push "$REGISTRY/platform-mesh-operator:$TAG"
      - run: docker push "$REGISTRY/platform-mesh-operator-runner:$TAG"

  publish:
    needs: [version, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with: {pattern: "binary-*", path: dist, merge-multiple: true}
      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_TOKEN"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_TOKEN"
      - name: Publish each image for both architectures under one tag
        run: |
          for name in platform-mesh-operator platform-mesh-operator-runner; do
            image=$REGISTRY/$name:$VERSION
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done
      - name: Publish the chart, with those images as its default
        run: |
          yq --inplace '.image.registry = strenv(REGISTRY)' charts/platform-mesh-operator/values.yaml
          readme=charts/platform-mesh-operator/README.md
          sed -i "s|\.\./\.\./docs|$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs|g" $readme
          sed -i "s| charts/platform-mesh-operator| oci://$REGISTRY/charts/platform-mesh-operator|" $readme
          sed -i '/^From a checkout/,+1d' $readme
          helm package charts/platform-mesh-operator --destination dist
          helm push "dist/platform-mesh-operator-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Publish the binaries
        env:
          GH_TOKEN: ${{ github.token }}
          IS_PRERELEASE: ${{ contains(needs.version.outputs.version, '-') }}
        run: |
          (cd dist && sha256sum platform-mesh-operator-* > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$IS_PRERELEASE" dist/*
