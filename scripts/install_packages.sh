#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing for the given jobs: build, test, lint, wheel, web.
# On macOS, Homebrew installs those for building.
set -euo pipefail

missing=()

need_program() {
    command -v "$1" >/dev/null || missing+=("$2")
}

need_package() {
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
}

need_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
}

if [[ $(uname -s) == Darwin ]] && command -v brew >/dev/null; then
    installed=$(brew list --formula -1)
    for formula in cmake jansson pcre2 utf8proc nettle libsndfile mpg123 libpng jpeg-turbo webp libmicrohttpd cmocka \
        shaderc; do
        grep -q -x "$formula" <<<"$installed" || missing+=("$formula")
    done
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || missing+=(python)
    [[ ${#missing[@]} == 0 ]] || exec brew install "${missing[@]}"
    exit 0
fi

# Other systems get no help here, but CMake names what it cannot find.
command -v apt-get >/dev/null || exit 0

for job; do
    case $job in
    build)
        need_program cc gcc
        need_program make make
        need_program cmake cmake
        if command -v nvcc >/dev/null; then need_program g++ g++; fi
        need_package libc6-dev libjansson-dev libpcre2-dev libutf8proc-dev nettle-dev ca-certificates
        need_package libsndfile1-dev libmpg123-dev libpng-dev libmicrohttpd-dev libedit-dev libcmocka-dev
        need_package libjpeg-dev libwebp-dev
        need_program curl-config libcurl4-openssl-dev
        ;;
    test)
        need_venv
        need_program gcc gcc
        need_program g++ g++
        need_program clang clang
        need_program llvm-nm-14 llvm-14
        need_program espeak-ng espeak-ng
        need_program sox sox
        need_program openssl openssl
        need_program jq jq
        need_program ip iproute2
        need_program ffmpeg ffmpeg
        need_program pkg-config pkg-config
        need_program groff groff-base
        need_program zsh zsh
        need_program fish fish
        need_program chromium-headless-shell chromium-headless-shell
        if [[ $(uname -m) == x86_64 ]]; then
            need_program aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu
            need_program qemu-aarch64 qemu-user
            need_package libc6-dev-arm64-cross libsimde-dev
        fi
        ;;
    lint)
        need_venv
        need_program "${CLANG_FORMAT:-clang-format-14}" clang-format-14
        need_program "${CLANG_TIDY:-clang-tidy-14}" clang-tidy-14
        ;;
    wheel | web) need_venv ;;
    *)
        echo "usage: $0 [build] [test] [lint] [wheel] [web]" >&2
        exit 2
        ;;
    esac
done
[[ ${#missing[@]} -gt 0 ]] || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
if [[ $(id -u) != 0 ]]; then
    as_root=(sudo "${as_root[@]}")
fi

echo "Installing missing system packages: ${missing[*]}" >&2
if command -v "${as_root[0]}" >/dev/null; then
    # One unreachable source fails the update, though the others may have all that is needed.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" && exit 0
fi
echo "They could not be installed. Going on in case they are somewhere else; if not, run as root:" >&2
echo "    apt-get install ${missing[*]}" >&2
