# Builds a wheel and an archive for each platform, and tries each wheel. A tag also gathers them in a draft release.
# Nothing is published: a maintainer releases the draft, and uploads the wheels to PyPI.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --out wheels
      - name: Install the sandbox
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the GNU tools that the scripts use
        if: runner.os == 'macOS'
        run: |
          brew install bash coreutils gnu-tar
          prefix=$(brew --prefix)
          printf '%s\n' "$prefix"/opt/{coreutils,gnu-tar}/libexec/gnubin "$prefix/opt/bash/bin" >>"$GITHUB_PATH"
      - name: Try the wheel
        run: EVALMILL_WHEEL=$(echo wheels/*.whl) tests/install-wheel.sh wheel
      - name: Pack the wheel's program as an archive
        run: |
          unzip -j wheels/*.whl '*.data/scripts/evalmill' -d "$RUNNER_TEMP"
          EVALMILL_BIN=$RUNNER_TEMP/evalmill scripts/release.sh dist
          cp wheels/*.whl dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag dist/*
        env:
          GH_TOKEN: ${{ github.token }}
