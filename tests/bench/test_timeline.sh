#!/usr/bin/env bash
# --trace writes each worker's turns and cancels in Chrome's trace format.
# shellcheck disable=SC2016 # the variables are jq's
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"

# holds FILTER: for the events in trace.json.
holds() {
    expect 0 '^true$' jq ".traceEvents | $1" trace.json
}

expect_json 'length == 1' run cancel-load --samples 3 --n 2 --victims 5 --workers 2 --trace trace.json
holds '[.[] | select(.name == "thread_name").args.name] == ["worker 0", "worker 1"]'
holds 'any(.[]; .ph == "X" and .args.cancelled and .args.line > 0)'
holds '[.[] | select(.ph == "b").id] as $begun | $begun != [] and $begun == [.[] | select(.ph == "e").id]'
# No two turns of a worker overlap, to within the precision of a double.
holds '[.[] | select(.ph == "X")] | group_by(.tid)
    | all(. as $turns | range(1; length) | $turns[.].ts + 0.01 >= $turns[. - 1].ts + $turns[. - 1].dur)'

expect 2 'one workload' "$bench" run fib yield --trace trace.json
expect 2 'one workload' "$bench" run fib --sweep n=1,2 --trace trace.json
expect 2 'does not apply to startup' "$bench" run startup --trace trace.json
expect 1 'missing/trace.json' "$bench" run fib --trace missing/trace.json
expect 1 'No space left' "$bench" run fib --n 2 --time 0 --trace /dev/full
finish
