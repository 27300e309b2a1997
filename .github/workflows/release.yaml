# A tag such as v0.1.0 makes a draft release. Started by hand, it builds the same files and publishes nothing.
# Images are pushed only if the variable IMAGE_REPOSITORY is set, with the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  build:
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
    - name: Build both images
      run: |
        commit=FLEET_METRICS_COMMIT=$(git rev-parse HEAD)
        docker build --build-arg "$commit" --tag "fleet-metrics:$ARCH" .
        docker build --build-arg "$commit" --tag "fleet-metrics:karmada-$ARCH" --target karmada .
    - name: Take the binary from the image, and try all three
      run: |
        mkdir built
        docker cp "$(docker create "fleet-metrics:$ARCH"):/usr/local/bin/fleet-metrics" "built/$ARCH"
        "built/$ARCH" --version | grep "$(git rev-parse HEAD)"
        "built/$ARCH" demo --once
        docker run --rm "fleet-metrics:$ARCH" demo --once
        docker run --rm "fleet-metrics:karmada-$ARCH" version
        docker save --output "built/images-linux-$ARCH.tar" "fleet-metrics:$ARCH" "fleet-metrics:karmada-$ARCH"
        gzip "built/images-linux-$ARCH.tar"
    - uses: actions/upload-artifact@v4
      with: {name: "built-${{ matrix.arch }}", path: built}

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    env:
      IMAGE: ${{ vars.IMAGE_REPOSITORY }}
    steps:
    - uses: actions/checkout@v4
    - uses: azure/setup-helm@v4
    - uses: actions/download-artifact@v4
      with: {pattern: built-*, path: built, merge-multiple: true}
    - name: Package
      run: |
        chmod +x built/amd64
        tag=v$(built/amd64 --version | cut -d ' ' -f 2)
        [ "$GITHUB_REF_TYPE" != tag ] || tag=$GITHUB_REF_NAME
        mkdir dist && mv built/images-* dist
        .github/package "$tag" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$IMAGE" dist amd64=built/amd64 arm64=built/arm64
    - uses: actions/upload-artifact@v4
      with: {name: release, path: dist}
    - name: Push the images
      if: github.event_name == 'push' && env.IMAGE != ''
      env:
        REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
        REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: |
        docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
        for archive in dist/images-*; do docker load --input "$archive"; done
        for variant in '' karmada-; do
          name=$IMAGE:$variant${GITHUB_REF_NAME#v}
          for arch in amd64 arm64; do
            docker tag "fleet-metrics:$variant$arch" "$name-$arch"
            docker push "$name-$arch"
          done
          docker buildx imagetools create --tag "$name" "$name-amd64" "$name-arm64"
        done
    - name: Draft the release
      if: github.event_name == 'push'
      env:
        GH_TOKEN: ${{ github.token }}
      run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
