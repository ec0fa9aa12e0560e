#!/usr/bin/env bash
# The second request takes an hour, so the example ends only if its timeout aborts that.
set -euo pipefail

for workers in 1 2 8; do
    output=$(BELAY_WORKERS=$workers timeout 60 "$1/examples/callback_op")
    diff - <(echo "$output") <<'TEXT'
7 squared is 49
8 squared: Connection timed out
TEXT
done
