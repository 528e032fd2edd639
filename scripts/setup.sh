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
