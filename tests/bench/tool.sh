# shellcheck shell=bash
# Sourced by the tests of belay-bench, whose argument is the build directory.

bench=$(realpath "$1")/bench/belay-bench
# shellcheck source=../support/messages.sh
source "$(dirname "$0")/../support/messages.sh"
export LC_ALL=C
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

# expect_json FILTER ARGUMENT...
# belay-bench succeeds, and the jq filter holds for the array of the lines that it prints.
expect_json() {
    local filter=$1
    shift
    if ! "$bench" "$@" --json >lines 2>errors; then
        fail "belay-bench $* should succeed" "$(<errors)"
    elif ! jq --exit-status --slurp "$filter" lines >/dev/null; then
        fail "belay-bench $* should give $filter" "$(<lines)"
    fi
}

# write_program FILE: makes a script of stdin.
write_program() {
    { echo '#!/usr/bin/env bash' && cat; } >"$1"
    chmod +x "$1"
}
