# shellcheck shell=bash
# Set-up for Debian and Ubuntu, shared by the scripts. Sourcing it changes directory to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export CARGO_TARGET_DIR=target

fail() {
    echo "error: $*" >&2
    exit 1
}

is_installed() {
    [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@")
    if [ "$(id -u)" = 0 ]; then
        "${command[@]}"
    else
        command -v sudo >/dev/null || fail "sudo is missing; run this as root: apt-get $*"
        sudo "${command[@]}"
    fi
}

update_package_lists() {
    if [ -z "${are_lists_updated-}" ]; then
        apt_get update
        are_lists_updated=yes
    fi
}

# Needs no privileges if every package is installed.
install_packages() {
    local package missing=()
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    if [ "${#missing[@]}" -gt 0 ]; then
        update_package_lists
        apt_get install -y --no-install-recommends "${missing[@]}"
    fi
}

is_available() {
    [[ "$(LC_ALL=C apt-cache policy "$1")" =~ Candidate:\ [0-9] ]]
}

# Prints the LLVM versions of the known llvm-spirv packages from 15 on, newest first.
list_spirv_versions() {
    apt-cache pkgnames llvm-spirv- | awk -F- '$3 ~ /^[0-9]+$/ && $3 >= 15 { print $3 }' | sort -rn
}

# Clutch's compiler runs clang and llvm-spirv, which must have the same LLVM version. Installs the
# newest pair in the package lists.
install_compiler() {
    local version
    [ -n "$(list_spirv_versions)" ] || update_package_lists
    for version in $(list_spirv_versions); do
        if is_available "clang-$version" && is_available "llvm-spirv-$version"; then
            install_packages "clang-$version" "llvm-spirv-$version"
            return
        fi
    done
    echo "warning: no matching clang and llvm-spirv; the features that need them are disabled" >&2
}

set_up_build() {
    command -v cargo >/dev/null || fail "cargo is missing; install Rust from https://rustup.rs"
    command -v apt-get >/dev/null || fail "this script needs Debian or Ubuntu"
    install_packages gcc libc6-dev make ocl-icd-opencl-dev clinfo
    install_compiler
}

# Mesa's software renderer and an X server, for the tests and the example of OpenGL sharing.
install_opengl() {
    install_packages libegl-dev libgl-dev libopengl-dev libegl-mesa0 libglx-mesa0 libgl1-mesa-dri xvfb
}

# With the tests, dependencies get the features that `cargo test` gives them, and are built once.
build_for_tests() {
    cargo build --workspace --locked --lib --bins --tests
}

# Installs a requirements file into target/venv, and puts that on the PATH.
set_up_python() {
    install_packages python3-venv
    [ -x target/venv/bin/pip ] || python3 -m venv target/venv
    export PATH="$PWD/target/venv/bin:$PATH"
    pip install --quiet --disable-pip-version-check --requirement "$1"
}
