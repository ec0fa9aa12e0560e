#!/usr/bin/env bash
# The HTTP servers and clients work with each other.
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"

if ! BELAY_DRIVER=io_uring "$bench" run startup --time 0 &>/dev/null; then
    echo "SKIPPED: the client needs io_uring"
    exit 77
fi

# A peer's command line is `http OPTION...`.
write_program peer <<<"exec '$bench' serve \"\${@:2}\""
expect_json '[.[].peer] == ["belay", "bare", "peer"] and
    all(.requests > 0 and (.user + .sys - .value | fabs) < 2)' \
    run http --n 4 --time 20ms --sweep server=belay,bare,./peer
expect_json '.[0].requests > 0' run http-wrk --n 4 --time 1s

write_program peer <<<'exit 1'
expect 1 'the server did not start' "$bench" run http --server ./peer
expect 1 'cannot run ./absent' "$bench" run http --server ./absent
finish
