# Publishes a tag such as v0.2.0. docs/contributing/releasing.md has the settings that this needs.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/pod-syncer
  CHARTS: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/charts

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag, the crates and the chart have one version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" helm/Chart.yaml
          grep -Fx "appVersion: $version" helm/Chart.yaml
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo publish --locked --dry-run --package patch-rules --package pod-syncer

  slow-checks:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # Cargo cannot install from a shallow clone.
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # Docker's build conflicts with the distribution's, which .ci/release installs.
      - run: sudo apt-get remove -y '?exact-name(containerd.io)'
      # The twin test runs a real kubelet, which needs root.
      - run: sudo -E env "PATH=$PATH" .ci/release

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag "pod-syncer:$ARCH" .
      # The image has no C library, so a binary that runs in it is static.
      - run: docker run --rm "pod-syncer:$ARCH" --version
      - name: Take the binary out of the image
        run: |
          docker cp "$(docker create "pod-syncer:$ARCH"):/usr/local/bin/pod-syncer" .
          tar -czf "pod-syncer-linux-$ARCH.tar.gz" pod-syncer LICENSE
          docker save --output "image-$ARCH.tar" "pod-syncer:$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: |
            pod-syncer-linux-*.tar.gz
            image-*.tar

  publish:
    needs: [build, slow-checks]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: release
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          output-file: dist/pod-syncer.spdx.json
          upload-artifact: false
          upload-release-assets: false
      # Helm reads Docker's credentials too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Push the image and the chart
        id: push
        shell: bash
        run: |
          version=${GITHUB_REF_NAME#v}
          for arch in amd64 arm64; do
            docker load --input "dist/image-$arch.tar"
            docker tag "pod-syncer:$arch" "$IMAGE:$version-$arch"
            docker push "$IMAGE:$version-$arch"
          done
          docker buildx imagetools create --tag "$IMAGE:$version" "$IMAGE:$version-amd64" "$IMAGE:$version-arm64"
          image=$(docker buildx imagetools inspect "$IMAGE:$version" --format '{{json .Manifest}}' | jq -er .digest)
          sed -i "s|^  repository: pod-syncer\$|  repository: $IMAGE|" helm/values.yaml
          helm package helm --destination dist
          chart=$(helm push "dist/pod-syncer-$version.tgz" "oci://$CHARTS" 2>&1 | tee /dev/stderr | sed -n 's/^Digest: //p')
          printf 'image=%s\nchart=%s\n' "$image" "$chart" >> "$GITHUB_OUTPUT"
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.push.outputs.image }}
          push-to-registry: true
      - uses: actions/attest-sbom@v3
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.push.outputs.image }}
          sbom-path: dist/pod-syncer.spdx.json
          push-to-registry: true
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ env.CHARTS }}/pod-syncer
          subject-digest: ${{ steps.push.outputs.chart }}
          push-to-registry: true
      - uses: actions/attest-sbom@v3
        with:
          subject-name: ${{ env.CHARTS }}/pod-syncer
          subject-digest: ${{ steps.push.outputs.chart }}
          sbom-path: dist/pod-syncer.spdx.json
          push-to-registry: true
      - uses: actions/attest-build-provenance@v3
        with:
          subject-path: dist/*.tar.gz
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*.tar.gz dist/*.tgz dist/*.spdx.json
        env:
          GH_TOKEN: ${{ github.token }}

  # Last, since a published crate cannot be replaced.
  crates:
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: release
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo publish --locked --package patch-rules --package pod-syncer
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
