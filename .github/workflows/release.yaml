name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  archive:
    # The binary needs the C library that it was built with, or a newer one.
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo build --locked --release --package coracle --package xtask
      - run: sudo --preserve-env env "PATH=$PATH" target/release/xtask release --coracle target/release/coracle
      - run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
