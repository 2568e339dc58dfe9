# Builds and tests each platform on its own hardware, and tries the packages there.
# This workflow has been checked by actionlint, and has never run.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      # Apple's libc++ has no std::from_chars for floats before macOS 26.
      - run: brew install llvm ninja pkgconf
      - run: npm install --prefix "$HOME/page" esbuild markdown-it katex highlight.js@9
      - name: Build and test
        run: |
          llvm=$(brew --prefix llvm)
          export CC=$llvm/bin/clang CXX=$llvm/bin/clang++ PATH=$HOME/page/node_modules/.bin:$PATH
          export CXXFLAGS="-D_LIBCPP_DISABLE_AVAILABILITY -DFMT_CONSTEVAL="
          export LDFLAGS="-L$llvm/lib/c++ -Wl,-rpath,$llvm/lib/c++"
          scripts/dependencies native
          cmake -B build -G Ninja --toolchain cmake/toolchains/native.cmake -DPLAIT_BUILD_TESTS=ON \
            -DPLAIT_NODE_MODULES="$HOME/page/node_modules"
          cmake --build build
          ctest --test-dir build --output-on-failure --parallel 3

  windows:
    runs-on: windows-2025
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: msys2/setup-msys2@v2
        with:
          msystem: ucrt64
          pacboy: >-
            gcc:p cmake:p ninja:p pkgconf:p boost:p cli11:p curl-winssl:p fmt:p gtest:p icu:p
            libutf8proc:p nlohmann-json:p openssl:p pcre2:p rapidjson:p simdjson:p spdlog:p xxhash:p
            glslang:p vulkan-headers:p giflib:p libjpeg-turbo:p libpng:p libwebp:p
      - run: npm install esbuild markdown-it katex highlight.js@9
      - name: Build and test
        shell: msys2 {0}
        run: |
          cmake -B build -G Ninja -DPLAIT_BUILD_TESTS=ON -DPLAIT_NODE_MODULES="$PWD/node_modules" \
            -DPLAIT_ESBUILD="$PWD/node_modules/@esbuild/win32-x64/esbuild.exe"
          cmake --build build
          ctest --test-dir build --output-on-failure --parallel 4

  package:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: for target in linux-{x86_64,aarch64} windows-x86_64 macos-arm64 wheels; do scripts/package "$target"; done
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  try-package:
    needs: package
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: linux-x86_64, runner: ubuntu-22.04 }
          - { target: linux-aarch64, runner: ubuntu-22.04-arm }
          - { target: windows-x86_64, runner: windows-2025 }
          - { target: macos-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Generate with the archive
        run: |
          cmake -E tar xf dist/plait-*-${{ matrix.target }}.*
          mv plait-*-${{ matrix.target }} unpacked
          unpacked/bin/plait generate tests/fixtures/models/llama --device cpu \
            --prompt Once --max-tokens 200 --ignore-eos --seed 1 >${{ matrix.target }}.txt
      - name: Chat with the wheel
        if: matrix.target != 'macos-arm64'
        env:
          PYTHONUTF8: 1
        run: |
          pip install pydantic && pip install --no-index --find-links dist plait
          plait --version && python examples/chat.py tests/fixtures/models/llama
      - uses: actions/upload-artifact@v4
        with:
          name: text-${{ matrix.target }}
          path: ${{ matrix.target }}.txt

  same-tokens:
    needs: try-package
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: text-*
          merge-multiple: true
      - run: test -s linux-x86_64.txt && diff --text --from-file linux-x86_64.txt ./*.txt
