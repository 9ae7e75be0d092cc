# Builds the binaries of a tag, and drafts a release with them and their checksums.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      matrix:
        include:
          - { machine: x86_64, runner: ubuntu-24.04 }
          - { machine: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add llvm-tools
      - run: scripts/dist ${{ matrix.machine }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.machine }}-linux
          path: target/dist/amqp-pcap-*

  laptops:
    strategy:
      matrix:
        include:
          - { name: aarch64-macos, target: aarch64-apple-darwin, runner: macos-latest, flags: "", suffix: "" }
          - { name: x86_64-macos, target: x86_64-apple-darwin, runner: macos-latest, flags: "", suffix: "" }
          - name: x86_64-windows
            target: x86_64-pc-windows-msvc
            runner: windows-latest
            flags: --no-default-features
            suffix: .exe
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      BINARY: amqp-pcap-${{ matrix.name }}${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup target add ${{ matrix.target }}
      - run: cargo build --release --locked --target ${{ matrix.target }} ${{ matrix.flags }}
      - run: cp target/${{ matrix.target }}/release/amqp-pcap${{ matrix.suffix }} "$BINARY"
      - name: Trace a recording
        run: |
          "./$BINARY" analyze testdata/shop.pcap --show summary >summary
          grep '140 publishes and 141 deliveries' summary
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: ${{ env.BINARY }}

  draft:
    if: github.ref_type == 'tag'
    needs: [linux, laptops]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum amqp-pcap-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag amqp-pcap-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
