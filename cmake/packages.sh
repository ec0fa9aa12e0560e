# shellcheck shell=bash
# The system packages that belay needs, and their installation. Source this file, then:
#
#   need_packages library programs tests

# Debian 13 has llhttp as a library. Debian 12 has only its C sources, in a package for Node.js.
llhttp_package() {
    if [[ $(apt-cache show libllhttp-dev 2>/dev/null) ]]; then
        echo libllhttp-dev
    else
        echo node-llhttp
    fi
}

# Prints the Debian packages for one purpose.
packages_for() {
    case $1 in
    library) echo gcc libc6-dev cmake make ninja-build pkg-config libck-dev liburing-dev libhwloc-dev ;;
    programs) echo libjansson-dev "$(llhttp_package)" libhiredis-dev uthash-dev ;;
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
    musl) echo musl-tools linux-libc-dev bzip2 xz-utils ;;
    abi) echo abigail-tools ;;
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

# Prints the packages for the given purposes that are not installed, on one line.
missing_packages() {
    local purpose package list missing=()
    for purpose; do
        list=$(packages_for "$purpose") || return
        for package in $list; do
            is_installed "$package" || missing+=("$package")
        done
    done
    echo "${missing[*]}"
}

# Installs what is missing for the given purposes. Without apt, it can only say what they need.
need_packages() {
    local names missing
    names=$(missing_packages "$@") || return
    [[ $names ]] || return 0

    if ! command -v apt-get >/dev/null; then
        echo "This needs your system's equivalents of these Debian packages: $names" >&2
        echo "If one is missing, the next step stops and names it." >&2
        return 0
    fi

    as_root apt-get update -qq >&2 || true       # one unreachable source need not stop the rest
    read -ra missing < <(missing_packages "$@") # again, now that apt knows what there is
    echo "Installing ${missing[*]}" >&2
    if ! as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2; then
        echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
        return 1
    fi
}
