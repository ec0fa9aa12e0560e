#!/usr/bin/env bash
# usage: traps.sh gcc|clang
# What the task macros make the compiler say, and keep it from saying.
set -euo pipefail
cd "$(dirname "$0")"
source ../support/messages.sh
export LC_ALL=C

cc=$1
command -v "$cc" >/dev/null || exit 77
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

strict=(-Wall -Wextra -Wpedantic -Wshadow -Wconversion)
stricter=(-Wdeclaration-after-statement -Wcast-qual -Wcast-align -Wundef -Wmissing-prototypes
    -Wimplicit-fallthrough)

include_as=-I

# Leaves the messages in $said.
compile() {
    said=$("$cc" "$include_as" ../../include -S -o /dev/null "$@" 2>&1)
}

expect_silence() {
    if ! compile "$@" || [[ $said ]]; then fail "$cc $* is not quiet" "$said"; fi
}

# No warning is asked for: a trap needs no flag.
expect_trap() {
    local name=$1 pattern=$2 level=$3 outcome=warning
    compile "$level" "-D$name" traps.c || outcome=error
    if [[ $pattern != $outcome:* ]] || ! grep -m 1 -E '(error|warning):' <<<"$said" | grep -qE "$pattern"; then
        fail "$name at $level: the first message should match \"$pattern\"" "$said"
    fi
}

traps=$(sed -nE 's|^#.* (WRONG_\w+) +/\* (.*) \*/$|\1 \2|p' traps.c)
[[ $(wc -l <<<"$traps") == $(grep -c '^#.*WRONG_' traps.c) ]] || fail "a trap has no pattern" "$traps"

for level in -O0 -Og -O2; do
    while read -r name pattern; do
        [[ $cc$level$name == gcc-O0WRONG_LOST_* ]] || expect_trap "$name" "$pattern" $level
    done <<<"$traps"
    expect_silence $level "${strict[@]}" traps.c
    expect_silence $level "${strict[@]}" "${stricter[@]}" demanding.c
    compile $level "${strict[@]}" surroundings.c || true
    expect_marked_messages surroundings.c "$said"
done

# Once installed, the headers are system headers, of which compilers say less. With gcc that
# loses one trap.
include_as=-isystem
while read -r name pattern; do
    [[ $cc$name == gccWRONG_OPERATION_BEFORE_A_COMMA ]] || expect_trap "$name" "$pattern" -O2
done <<<"$traps"
expect_silence -O2 "${strict[@]}" traps.c
include_as=-I

# Tools such as ccache preprocess first, which moves the pragmas onto lines of their own. Newer
# versions of clang then warn of their own line markers.
two_passes=(-no-integrated-cpp)
[[ $cc != clang ]] || two_passes+=(-Wno-unknown-warning-option -Wno-gnu-line-marker)
expect_silence -O2 "${strict[@]}" "${two_passes[@]}" demanding.c
expect_silence -O2 "${strict[@]}" -DBELAY_DEBUG -std=c11 demanding.c
expect_silence "${strict[@]}" -x c++ -std=c++17 ../../include/belay.h

# Static data points at labels, so link-time optimisation must keep it with its function.
lto=(-flto)
[[ $cc != gcc ]] || lto=(-flto=2 --param=lto-min-partition=1 --param=lto-partitions=64)
"$cc" -O2 "${lto[@]}" -fPIC -shared -I ../../include demanding.c -o "$scratch/tasks.so"
said=$(nm --undefined-only "$scratch/tasks.so")
[[ $said != *.L* ]] || fail "labels were lost in link-time optimisation" "$said"

finish
