# shellcheck shell=bash
# Functions that install what the tests and the benchmark need. Source it from the repository's root.

# Installs those of the named Debian packages that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "note: there is no apt-get here, so install the likes of these yourself: $*" >&2
        return
    fi
    local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

need_opencl() {
    need_packages ocl-icd-libopencl1 pocl-opencl-icd oclgrind
}

# Intel's OpenCL for the CPU has the half arithmetic that PoCL lacks. It is proprietary, so only tests use it.
# Installs it into .data/intel, and points TENSMITH_TEST_INTEL_VENDORS at it unless that is set already.
need_intel_opencl() {
    [[ -z ${TENSMITH_TEST_INTEL_VENDORS:-} && $(uname -sm) == "Linux x86_64" ]] || return 0
    local prefix=$PWD/.data/intel
    local vendors=$prefix/etc/OpenCL/vendors
    # The registration holds a full path, so a checkout that has moved needs it installed again.
    if [[ ! -f $(cat "$vendors"/*.icd 2>/dev/null) ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "note: the tests on Intel's OpenCL runtime need micromamba (https://mamba.readthedocs.io) to install" \
                "it, or TENSMITH_TEST_INTEL_VENDORS set to a folder that holds only its .icd file" >&2
            return
        fi
        echo "Installing Intel's OpenCL runtime into .data/intel (600 MB)" >&2
        rm -rf "$prefix"
        micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge intel-opencl-rt >&2
    fi
    export TENSMITH_TEST_INTEL_VENDORS=$vendors
}

# Builds and runs the NEON kernels on another kind of processor. An ARM machine runs them as it is.
need_arm_tools() {
    [[ $(uname -m) == aarch64 ]] || need_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
}

# Lays out the page of `inspect --html`.
need_browser() {
    need_packages chromium chromium-driver
}

# Builds programs against libtensmith, for this machine and for ARM.
need_cpp_tools() {
    need_packages g++ g++-aarch64-linux-gnu make cmake pkg-config libdlpack-dev
}

# Sets the array CROSS_CARGO to a command that builds for ARM Linux and for Android, as in
#   "${CROSS_CARGO[@]}" build --target aarch64-unknown-linux-gnu
# A missing standard library comes with conda-forge's Rust where there is micromamba, and else from rustup.
need_arm_rust() {
    need_arm_tools
    local target absent=() targets=(aarch64-unknown-linux-gnu aarch64-linux-android)
    local prefix=$PWD/.data/rust version=1.93.1
    [[ $(uname -m) == aarch64 ]] || export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    for target in "${targets[@]}"; do
        [[ -d $(rustc --print target-libdir --target "$target") ]] || absent+=("$target")
    done
    CROSS_CARGO=(cargo)
    ((${#absent[@]})) || return 0
    if [[ ! -e $prefix/complete ]]; then
        if ! command -v micromamba >/dev/null; then
            rustup target add "${absent[@]}" >&2
            return
        fi
        echo "Installing Rust $version for ARM into .data/rust" >&2
        rm -rf "$prefix"
        local packages=("rust=$version" "rust-std-$(rustc --print host-tuple)=$version")
        for target in "${targets[@]}"; do
            packages+=("rust-std-$target=$version")
        done
        # Its dependencies are a second C toolchain.
        micromamba create --yes --quiet --no-deps --prefix "$prefix" --override-channels --channel conda-forge \
            "${packages[@]}" >&2 || return
        touch "$prefix/complete"
    fi
    # A folder of its own, or the two compilers would rebuild each other's macros.
    CROSS_CARGO=(env "RUSTC=$prefix/bin/rustc" "CARGO_TARGET_DIR=$PWD/target/cross" cargo)
}

# Unpacks Debian's arm64 PoCL into .data/arm64, which leaves the system's packages alone. scripts/qemu-arm uses it.
need_arm_opencl() {
    need_arm_tools
    local root=$PWD/.data/arm64
    [[ $(uname -m) != aarch64 && ! -e $root/complete ]] || return 0
    echo "Unpacking arm64 PoCL into .data/arm64" >&2
    rm -rf "$root"
    mkdir -p "$root"/apt/{lists,archives}/partial
    touch "$root/apt/status"
    local package apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State::Lists="$root/apt/lists" -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt"
        -o Debug::NoLocking=true)
    "${apt[@]}" update >&2 || return
    "${apt[@]}" install --download-only --no-install-recommends pocl-opencl-icd ocl-icd-libopencl1 >&2 || return
    for package in "$root"/apt/archives/*.deb; do
        dpkg --extract "$package" "$root" || return
    done
    rm -rf "$root/apt"
    touch "$root/complete"
}

# Unpacks Debian's etcd into .data/etcd, since installing it would start a service. Points TENSMITH_TEST_ETCD at it,
# unless that is set already or etcd is on PATH.
need_etcd() {
    need_packages openssl
    [[ -z ${TENSMITH_TEST_ETCD:-} ]] && ! command -v etcd >/dev/null && command -v apt-get >/dev/null || return 0
    local root=$PWD/.data/etcd package
    if [[ ! -e $root/complete ]]; then
        echo "Unpacking etcd into .data/etcd" >&2
        rm -rf "$root"
        mkdir -p "$root/apt/lists/partial"
        local apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$root/apt/lists"
            -o Dir::Cache="$root/apt" -o Debug::NoLocking=true)
        "${apt[@]}" update >&2 || return
        (cd "$root/apt" && "${apt[@]}" download etcd-server etcd-client >&2) || return
        for package in "$root"/apt/*.deb; do
            dpkg --extract "$package" "$root" || return
        done
        rm -rf "$root/apt"
        touch "$root/complete"
    fi
    export TENSMITH_TEST_ETCD=$root/usr/bin
}

# Builds the Python package and installs it into .venv. It shares the command's release build, so little is compiled.
need_package() {
    PATH=$PWD/.venv/bin:$PATH .venv/bin/pip install --quiet --no-build-isolation --no-deps --force-reinstall "$@" . >&2
}

# Makes .venv, and points TENSMITH_NVRTC at its copy of NVRTC unless that is set already.
need_python() {
    if [[ ! -x .venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
        if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "error: this needs Python 3.11 or later, but python3 is $(python3 --version)" >&2
            return 1
        fi
        python3 -m venv .venv
    fi
    if ! cmp -s requirements.txt .venv/requirements.txt; then
        echo "Installing requirements.txt into .venv" >&2
        .venv/bin/pip install --quiet --requirement requirements.txt >&2
        cp requirements.txt .venv/requirements.txt
    fi
    local library
    for library in "$PWD"/.venv/lib/python*/site-packages/nvidia/*/lib/libnvrtc.so.*; do
        [[ ! -f $library ]] || export TENSMITH_NVRTC=${TENSMITH_NVRTC:-$library}
    done
}
