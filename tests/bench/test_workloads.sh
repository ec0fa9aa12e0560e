#!/usr/bin/env bash
# Every workload passes its own checks at a tiny size, and reports what it measured.
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"

mapfile -t all < <("$bench" run --help | sed -n '/^Workloads/,$s/^  \([a-z-]*\) .*/\1/p' |
    grep -vxE 'http.*|cancel-(stuck|matrix)')
((${#all[@]} > 30)) || fail "--help should list the workloads" "${all[*]}"

for settings in "1 auto" "2 auto" "2 epoll"; do
    read -r workers driver <<<"$settings"
    BELAY_DRIVER=$driver expect_json "length == ${#all[@]} and all(.peer == \"belay\" and
        .workers == $workers and (.value | type) == \"number\" and .machine.cpus > 0)" \
        run "${all[@]}" --workers "$workers" --n 10 --time 0 --samples 3 --tasks 3
done

for workers in 2 3; do
    expect_json '.[0].samples == 2' run cancel-stuck --workers $workers --n 10 --samples 2
done

small=(run cancel-load --workers 2 --n 4 --victims 3)

expect_json '.[0] | .samples == 5 and .p50 <= .p99 and .p99 <= .max and .value == .p99 and
    .bg_turns_min <= .bg_turns_max and .parameters.victims == 3' "${small[@]}" --samples 5

for rate in 0 5k; do
    expect_json '[.[].parameters.wait] == ["sleep", "timeout", "yield", "channel", "event", "socket"] and
        all(.samples == 3 and .parameters.cleanup_ns == 1500 and has("traffic_per_s"))' \
        "${small[@]}" --samples 3 --depth 3 --cleanup 1.5us --traffic 2 --rate $rate \
        --sweep wait=sleep,timeout,yield,channel,event,socket
done

# More samples than one wave holds.
expect_json '.[0].samples == 205' run cancel-load --n 0 --victims 1 --samples 205

bench=$bench-shared expect_json '.[0].machine.library == "shared"' run fib --n 5 --time 0
finish
