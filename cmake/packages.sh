# shellcheck shell=bash
# The system packages that belay needs, and their installation. Source this file, then:
#
#   need_packages library programs tests

# Prints the Debian packages for one purpose.
packages_for() {
    case $1 in
    library) echo gcc libc6-dev cmake make ninja-build pkg-config libck-dev liburing-dev libhwloc-dev ;;
    programs) echo libjansson-dev node-llhttp libhiredis-dev uthash-dev ;;
    bench) echo gnuplot-nox ;;
    overhead) echo jq git ;;
    hedge) echo curl ;;
    redis) echo redis-tools ;;
    compare) echo wrk ;;
    tokio) echo librust-tokio-dev librust-tokio-util-dev librust-libc-dev libmimalloc-dev ;;
    tests) echo g++ libclang-dev check curl jq gnuplot-nox wrk redis-tools socat gdb iproute2 ;;
    clang) echo clang libclang-rt-dev ;;
    coverage) echo gcovr ;;
    lint) echo clang-format clang-tidy shellcheck mypy python3-typeshed git ;;
    models) echo spin gcc libc6-dev ;;
    vm) echo qemu-system-x86 cpio jq binutils ;;
    aarch64) echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross ;;
    aarch64-sysroot) echo libck-dev libck0 liburing-dev liburing2 libhwloc-dev libhwloc15 ;;
    packaging) echo git dpkg-dev file doxygen libudev-dev ;;
    *)
        echo "No packages are listed for \"$1\"." >&2
        return 1
        ;;
    esac
}

is_installed() {
    [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs what is missing for the given purposes. Without apt, it can only say what they need.
need_packages() {
    local purpose package list wanted=() missing=()
    for purpose; do
        list=$(packages_for "$purpose") || return
        for package in $list; do wanted+=("$package"); done
    done

    if ! command -v apt-get >/dev/null; then
        echo "This needs your system's equivalents of these Debian packages: ${wanted[*]}" >&2
        echo "If one is missing, the next step stops and names it." >&2
        return 0
    fi

    for package in "${wanted[@]}"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq >&2 || true # one unreachable source need not stop the rest
    if ! as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2; then
        echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
        return 1
    fi
}
