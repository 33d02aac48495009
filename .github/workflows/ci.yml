name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  debian:
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      options: --cap-add SYS_ADMIN --cap-add NET_ADMIN # for the network namespace of Ray's tests
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  # Its virtual GPU has no matrices, so this runs only the plain tier.
  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: make demo
      - run: build/samebits devices --check --device cpu --filter golden
      - run: build/samebits devices --check --device metal
