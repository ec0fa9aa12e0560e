# shellcheck shell=bash
# For the benchmarks of the example servers, once they have set $root.

# shellcheck source=build.sh
source "${root:?}/bench/build.sh"
export LC_ALL=C
servers=()
trap stop_servers EXIT

# take_arguments DEFAULT-REQUESTS ARGUMENT...: sets $requests. Its input is the usage.
take_arguments() {
    requests=${2-$1}
    given_build=${3-}
    [[ ! $requests =~ ^[1-9][0-9]{0,6}$ || $# -gt 3 ]] || return 0
    cat
    echo "Unless it is given a build, it installs what is missing and makes one."
    [[ $2 == -h || $2 == --help ]] && exit
    exit 2
}

# prepare PURPOSE TARGET...
prepare() {
    if [[ $given_build ]]; then
        build=$given_build
    else
        need_packages "$1"
        build_for_bench "${@:2}"
    fi
}

# start PROGRAM OPTION...: sets $address.
start() {
    local output
    exec {output}< <(exec "$build/examples/$1" --port 0 --workers 1 "${@:2}")
    servers+=($!)
    # shellcheck disable=SC2034
    read -r _ _ _ address <&"$output"
}

stop_servers() {
    ((${#servers[@]})) || return 0
    kill "${servers[@]}" 2>/dev/null || true
    wait "${servers[@]}" || true
    servers=()
}
