#!/usr/bin/env bash
# On a terminal a long run shows its progress, and Ctrl-C keeps the samples so far.
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"

mkfifo keys
export bench
# shellcheck disable=SC2016 # The shell that `script` starts expands it.
SHELL=/bin/sh script --quiet --flush --return --command \
    'exec "$bench" run cancel-load --n 1 --victims 1 --samples 50k --json >report' \
    /dev/null <keys >screen &
terminal=$!
exec 3>keys
until grep -qsE '[1-9][0-9]* of 50000 samples' screen || ! kill -0 $terminal; do sleep 0.05; done
printf '\003' >&3

status=0
wait $terminal || status=$?
((status == 130)) || fail "the exit status should be 130, not $status" "$(<screen)"
expect 0 true jq '.interrupted and .samples > 0 and .samples < 50000' report
finish
