#!/usr/bin/env bash
# Each operation and select case in the public headers is in some scene.
set -euo pipefail
cd "$(dirname "$0")"
headers=(../../include/belay/*.h)

# The first name that is defined after each comment that begins with "Operation".
operations=$(awk '/\* Operation[:,]/ { wanted = 1 }
    wanted && sub(/^#define /, "") { sub(/\(.*/, ""); print; wanted = 0 }' "${headers[@]}")
cases=$(grep -ohP '\bbelay_on_(?!\w*_sized)\w+(?=\()' "${headers[@]}" | sort -u)
[[ $operations == *belay_sleep* && $cases == *belay_on_read* ]]

status=0
for name in $operations $cases; do
    if ! grep -q "\b$name(" scenes_of_*.c; then
        echo "$name is in no scene of tests/faults"
        status=1
    fi
done
exit $status
