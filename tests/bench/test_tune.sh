#!/usr/bin/env bash
# `tune`, on commands that print made-up figures, so that no verdict depends on the machine's load.
# shellcheck disable=SC2016 # Those commands expand their own variables.
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"
unset "${!BELAY_@}" "${!HWLOC_@}"

# tune SCRIPT ARGUMENT...
tune() {
    "$bench" tune --budget 1000s --timeout 100s "${@:2}" -- bash -c "$1"
}

# finds FILTER SCRIPT ARGUMENT...: the jq filter holds for the result.
finds() {
    tune "${@:2}" --json >result 2>errors || true
    [[ $(jq "$1" result) == true ]] || fail "tuning $2 should give $1" "$(cat result errors)"
}

# Among all the settings, it finds the two that are plainly better, through noise.
finds '.verdict == "better" and .winner == {BELAY_SPIN_NS: "off", BELAY_DRIVER: "epoll"}
    and .gain > 0.7 and ([.ranking[].median] | . == (sort | reverse))' \
    'n=$((1000 + RANDOM % 9))
    [[ $BELAY_DRIVER == epoll ]] && n=$((n + 300))
    [[ $BELAY_SPIN_NS == off ]] && n=$((n + 500))
    echo "$n requests/s"'

# For p99, lower wins, across units; and the result is ready to paste.
expect 0 '25\.0% lower.*config = \{\.steal = BELAY_STEAL_NODE\};.*    BELAY_STEAL=node$' \
    tune '[[ $BELAY_STEAL == node ]] && echo "p99 900us" || echo "p99 1.2ms"' --goal p99 steal

# A setting that helps only beside another is found too.
HWLOC_SYNTHETIC='pack:2 core:4 pu:1' finds '.winner == {BELAY_WORKERS: "4", BELAY_PLACEMENT: "spread"}' \
    'case $BELAY_WORKERS$BELAY_PLACEMENT in 4spread) echo 300 ;; 4*) echo 200 ;; *) echo 100 ;; esac'

# A lucky streak in the search does not survive fresh trials, and drift is no gain.
expect 0 'Nothing beats the default' tune 'echo >>"runs$BELAY_STEAL"
    [[ $BELAY_STEAL && $(wc -l <runsnone) -le 8 ]] && echo 200 || echo 100' steal=none
finds '.verdict == "no-better" and .winner == {}' 'echo >>drift; wc -l <drift' steal=none,node

# What the environment sets stays fixed.
BELAY_SPIN_NS=7us finds '.verdict == "no-better" and all(.ranking[]; .failure == null)' \
    '[[ $BELAY_SPIN_NS == 7us ]] && echo 5'

# Settings that fail are reported and ruled out, whatever they print.
expect 0 'none: exit status 3: no such luck.*sibling: no figure .*"finished".*cache: Killed.*=node$' \
    tune 'case $BELAY_STEAL in
        none) echo 9999; printf "no such\nluck\n" >&2; exit 3 ;;
        sibling) echo 9999; echo finished ;;
        cache) echo 9999; kill -KILL $$ ;;
        node) echo 200 ;;
        *) echo 100 ;;
    esac' steal=none,sibling,cache,node
finds '.verdict == "default-fails" and .winner == {BELAY_DRIVER: "epoll"}' \
    '[[ $BELAY_DRIVER ]] && echo 1' driver

# A hang is stopped and the search goes on. What a trial leaves behind is stopped too.
expect 1 'default: still running after 50\.0 ms.*STEAL=none: still running' \
    tune 'exec sleep 1000' --timeout 50ms steal=none
finds '.trials > 2' 'sleep 1000 & echo $! >>left; echo 1' steal=none
while read -r pid; do [[ ! -e /proc/$pid ]] || fail "process $pid is still there"; done <left
expect 1 'raise --budget' tune 'exec yes' --budget 100ms

# Ctrl-C keeps what was measured, and claims no more than that.
finds '.verdict == "unsure" and .winner == {BELAY_STEAL: "none"}' \
    'echo >>calls; (($(wc -l <calls) == 3)) && kill -INT $PPID
    [[ $BELAY_STEAL ]] && echo 2 || echo 1' steal=none
expect 130 'too few trials were run to be sure' \
    tune '[[ $BELAY_STEAL ]] && kill -INT $PPID; echo 1' steal=none,node

# reads OUTPUT FIGURE
reads() {
    OUTPUT=$1 finds ".ranking[0].median == $2" '[[ ! $BELAY_STEAL ]] && printf "$OUTPUT"' steal=none
}
reads '1 warm-up\nRequests/sec:  12,345.5\r\n\n' 12345.5
reads '  99%%   1.5 ms (p99.9)' 1500000
reads '\e[1;32m81k\e[0m req/s' 81000
reads '10%%\r{"rate": 2.5e3}' 2500
reads '7 sessions' 7

expect_json '.[0] | .lower_is_better and (.ranking | length == 2 and all(.median > 0))' \
    tune --budget 1000s --timeout 100s --workload 'spawn --n 100 --time 0' steal=none

expect 2 'spin_ns cannot be "soon"' tune true spin_ns=soon
expect 2 'CPU 8191' tune true cpus=8191
expect 2 'a command goes after "--"' "$bench" tune ./load-test
expect 2 'fib does not measure p99' "$bench" tune --goal p99 --workload fib
expect 1 'cannot run "./missing"' "$bench" tune -- ./missing
finish
