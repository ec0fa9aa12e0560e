#!/usr/bin/env bash
# The library, the examples, the benchmarks and the tests pass belay-check without a word.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

if [[ ! -f $build/compile_commands.json ]]; then
    echo "SKIPPED: configure with a preset, or with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
    exit 77
fi
expect 0 '' "$checker" -p "$build"
finish
