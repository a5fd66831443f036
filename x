#!/usr/bin/env bash
# Installs what is missing on Debian or Ubuntu, then does one job.
#
#   ./x demo      build framelight and run its demo
#   ./x install   put framelight in ~/.cargo/bin
#   ./x quick     run the linters and the unit tests
#   ./x test      run the linters and the tests; --all adds those that need Wine, Java, Qt, a current Mesa or many minutes
#   ./x setup     only install what the tests and the benchmarks need
#   ./x picture   remake the screenshots in the README and the manual
set -euo pipefail
cd "$(dirname "$0")"

BUILD_PACKAGES=(build-essential ca-certificates curl libegl1 libegl-mesa0 libgl1-mesa-dri)
TEST_PACKAGES=(
    apitrace ffmpeg mangohud xdotool gfxreconstruct glmark2-es2-x11 libx11-dev neverball zstd vkd3d-demos vulkan-tools vulkan-validationlayers
    fonts-dejavu-core glmark2-x11 glslang-tools gtk-4-examples libcairo2-dev libegl-dev libgl-dev libgles2
    libglx-mesa0 libopengl-dev libvulkan-dev mesa-utils mesa-vulkan-drivers mpv piglit pkg-config python3-pip
    spirv-cross weston xauth xvfb
    gir1.2-gstreamer-1.0 graphviz gstreamer1.0-gl gstreamer1.0-plugins-base gstreamer1.0-plugins-good
    gstreamer1.0-plugins-ugly gstreamer1.0-tools libgstreamer1.0-dev python3-gi xz-utils
    cairo-perf-utils gtk-3-examples x11-apps ocl-icd-opencl-dev pocl-opencl-icd intel-gpu-tools libdrm-dev
    cmake debuginfod dwz
    libgtk-3-dev libwayland-dev libxcb-present-dev libxext-dev wayland-protocols
)
HEAVY_TEST_PACKAGES=(
    bubblewrap default-jdk-headless gcc-mingw-w64-x86-64 linux-perf wine wine64
    libgtk-4-dev qml-module-qtquick2 qtbase5-dev qtdeclarative5-dev qtwayland5
)
RUST_VERSION=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so install the equivalents of these yourself: $*" >&2
        return
    fi
    local package missing=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    if [ ${#missing[@]} -gt 0 ]; then
        echo "Installing ${missing[*]}" >&2
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
    fi
}

is_new_enough() {
    [ -n "$1" ] && printf '%s\n' "$RUST_VERSION" "$1" | sort --check=quiet --version-sort
}

install_rust() {
    is_new_enough "$(cargo --version 2>/dev/null | cut -d ' ' -f 2)" && return
    if command -v rustup >/dev/null; then
        rustup toolchain install stable
        export RUSTUP_TOOLCHAIN=stable
    elif as_root apt-get update -qq && is_new_enough "$(apt-cache policy rustc-web | sed -n 's/ *Candidate: \([0-9]\)/\1/p')"; then
        install_packages rustc-web cargo-web rustfmt-web rust-web-clippy
    else
        echo "Installing Rust with rustup, in your home folder" >&2
        curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
        PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    fi
    hash -r
}

set_up() {
    install_packages "${BUILD_PACKAGES[@]}" "$@"
    install_rust
}

set_up_linters() {
    set_up shellcheck
    command -v npm >/dev/null || install_packages npm
    if [ ! node_modules/.package-lock.json -nt package-lock.json ]; then
        npm ci --silent --no-audit --no-fund
    fi
}

set_up_tests() {
    set_up_linters
    install_packages "${TEST_PACKAGES[@]}"
    if ! command -v "${CHROMIUM:-chromium}" >/dev/null; then
        if grep -qi '^id.*ubuntu' /etc/os-release; then
            # Ubuntu's Chromium is a snap, which cannot read the tests' files.
            npx playwright-core install --with-deps chromium
        else
            install_packages chromium
        fi
    fi
}

# Each cargo command for the checks names the whole workspace. One that named a single package would
# give the dependencies other features, and compile them again.
lint() {
    shellcheck x .ci/run tools/current-vulkan tools/perfetto-sql tools/python-package crates/sdk/packaging/install
    npm run --silent lint
    cargo fmt --all --check
    cargo clippy --workspace --all-targets --locked -- --deny warnings
}

runs_32_bit_programs() {
    local program status=0
    program=$(mktemp)
    { cc -m32 -nostdlib -static -o "$program" crates/framelight/tests/programs/bare_32_bit.s && "$program"; } 2>/dev/null || status=$?
    rm -f "$program"
    [ $status = 7 ]
}

# A test whose name ends in `_given_NEED` is marked as ignored, and is run here if this machine has that.
has() {
    case $1 in
    samples) [ -n "${FRAMELIGHT_SAMPLES:-}" ] ;;
    root | tracing) [ "$(id -u)" = 0 ] ;;
    namespaces) unshare -rm true 2>/dev/null ;;
    ia32) runs_32_bit_programs ;;
    esac
}

# With --all, every ignored test is run but those whose need is not met.
run_ignored_tests() {
    local need needs=(samples root namespaces ia32) chosen=() skipped=()
    if [ "$1" = --all ]; then
        needs+=(tracing)
    fi
    for need in "${needs[@]}"; do
        if has "$need"; then
            chosen+=("_given_$need")
        else
            echo "Skipped on this machine: the tests whose names end in _given_$need" >&2
            skipped+=(--skip "_given_$need")
        fi
    done
    if [ "$1" = --all ]; then
        cargo test --workspace --locked --tests -- --ignored "${skipped[@]}"
    elif [ ${#chosen[@]} -gt 0 ]; then
        cargo test --workspace --locked --test cli -- --ignored "${chosen[@]}"
    fi
}

case ${1:-} in
demo)
    set_up
    cargo run --release --locked --package framelight -- demo -o demo.frl
    echo "To put framelight on your PATH: ./x install"
    ;;
install)
    set_up
    cargo install --locked --path crates/framelight
    ;;
setup)
    set_up_tests
    ;;
quick)
    set_up_linters
    lint
    cargo test --workspace --locked --quiet --lib --bins
    ;;
test)
    set_up_tests
    if [ "${2:-}" = --all ]; then
        install_packages "${HEAVY_TEST_PACKAGES[@]}"
    fi
    lint
    cargo build --workspace --locked --example xtask
    CARGO=$(command -v cargo) "${CARGO_TARGET_DIR:-target}/debug/examples/xtask" generate --check
    cargo test --workspace --locked
    run_ignored_tests "${2:-}"
    npm run --silent test
    ;;
picture)
    set_up_tests
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    cargo run --quiet --locked --package framelight -- demo -o "$scratch/demo.frl" >/dev/null
    node crates/viewer/browser/screenshots.js "$scratch/demo.frl" "$scratch" overview
    cp "$scratch/overview-1280.png" docs/overview.png
    make -s -C workloads OUT="$scratch" "$scratch/sprites"
    cargo run --quiet --locked --package framelight -- record --replayable -qo "$scratch/sprites.frl" -- "$scratch/sprites"
    node crates/viewer/browser/debugger-pictures.js "$scratch/sprites.frl" docs
    ;;
*)
    sed -n '4,9s/^# *//p' x >&2
    exit 2
    ;;
esac
