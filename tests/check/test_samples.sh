#!/usr/bin/env bash
# belay-check reports the marked lines of each sample, and no others.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

# The macros expand differently in debug builds, and libc's under _FORTIFY_SOURCE.
for flags in -O0 "-O2 -D_FORTIFY_SOURCE=2"; do
    for sample in samples/*.c; do
        status=0
        if grep -qF '/* error: ' "$sample"; then status=1; fi
        # shellcheck disable=SC2086 # several flags
        expect $status . "$checker" "$sample" -- $flags
        expect_marked_messages "$sample" "$said"
    done
done
expect 0 '' "$checker" ../traps/demanding.c ../traps/traps.c
for trap in LOST_LOCAL_AFTER_AN_AWAIT LOST_LOOP_COUNTER LOST_LOCAL_IN_A_DEFER; do
    expect 1 'error: C local' "$checker" ../traps/traps.c -- -DWRONG_$trap
done
finish
