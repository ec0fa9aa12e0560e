#!/usr/bin/env bash
# A moment of the soak on each driver: it does a little of everything, and its counts balance.
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"

balanced='.[0] | all(.lost[]; . == 0) and .totals.cancels >= 64 and .totals.resets > 0
    and .totals.tasks_cancelled > .totals.resets and all(.samples[]; .resident_bytes > 0)'
BELAY_DRIVER=auto expect_json "$balanced" soak --time 400ms --workers 3
BELAY_DRIVER=epoll expect_json "$balanced" soak --time 400ms --workers 3
expect 0 'resident MB.*bytes_received.*accounted for' "$bench" soak --time 50ms --connections 2
expect 2 '--time takes a time with its unit' "$bench" soak --time 10
finish
