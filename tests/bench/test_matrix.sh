#!/usr/bin/env bash
# Every cell of cancel-matrix passes its own checks at a tiny size, and is reported.
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"

tiny=(run cancel-matrix --n 4 --samples 2)

for settings in "2 auto" "1 epoll"; do
    read -r workers driver <<<"$settings"
    BELAY_DRIVER=$driver expect_json 'length == 16 and
        all(.cells | keys_unsorted == ["deadline", "task", "thread", "failure", "hangup"]) and
        all(.[].cells[]; .samples >= 2 and 0 < .p50 and .p50 <= .p99 and .p99 <= .max) and
        all(.value == ([.cells[].p99] | max)) and
        all(.load == "idle" or .load_steps > 0) and
        map(select(.floor.samples == 2).load) == ["neighbour"]' "${tiny[@]}" --workers "$workers"
done

expect_json 'length == 1 and .[0].load == "idle" and (.[0].cells | map_values(.samples)) ==
    {hangup: 2}' "${tiny[@]}" --load idle --cause hangup

"$bench" "${tiny[@]}" --sweep load=idle,yield --cause thread --plot map.svg >table
grep -qE '^The worst cell is thread under (idle|yield), .* of 2 are within' table ||
    fail "the table should name the worst cell" "$(<table)"
for word in thread idle yield; do
    grep -q ">$word<" map.svg || fail "the heat map should show $word"
done

for mistake in "--load none" "--cause none" "--sweep n=1,2" fib; do
    status=0
    # shellcheck disable=SC2086 # Each mistake is several words.
    "$bench" run cancel-matrix $mistake 2>errors || status=$?
    if ((status != 2)) || ! grep -qE -- '--(load|cause)' errors; then
        fail "cancel-matrix $mistake should be refused" "$(<errors)"
    fi
done
finish
