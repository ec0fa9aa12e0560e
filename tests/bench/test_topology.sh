#!/usr/bin/env bash
# `topology` shows the plan for this machine or another, and measures this one.
set -euo pipefail
guide=$(realpath "$(dirname "$0")/../../docs/tuning.md")
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"
unset "${!BELAY_@}" "${!HWLOC_@}"

export HWLOC_SYNTHETIC='pack:2 [numa] l3:2 core:2 pu:2'
expect_json '.[0] | [.workers[].cpu] == [0, 2, 4, 6, 8, 10, 12, 14] and .imaginary' topology
expect_json '.[0].workers[4] | .node == 1 and .steal_order == [5, 6, 7, 0, 1, 2, 3]
    and .steal_distances[:4] == ["cache", "node", "node", "remote"]' topology
BELAY_CPUS=$' 0 - 1, 8\r' expect 0 \
    '│     │  │  ├─ CPU 0  worker 0  steals from sibling 1, remote 2.*3 workers: one per CPU.*=0-1,8$' \
    "$bench" topology
BELAY_CPUS=16 expect 2 'CPU 16 ' "$bench" topology
expect 2 'only this machine' "$bench" topology --measure
unset HWLOC_SYNTHETIC

BELAY_WORKERS=3 BELAY_PINNING=off expect_json \
    '.[0] | [.workers[].cpu] == [null, null, null] and (.imaginary | not)' topology
BELAY_SMT=maybe expect 2 'BELAY_SMT is "maybe", but must be auto, on or off' "$bench" topology

# Measuring gives a time for every pair.
BELAY_WORKERS=3 expect_json '.[0].latency_ns | [.wake[][], .cancel[][]] | length == 18 and all(. > 0)' \
    topology --rounds 2 --plot map.svg
expect 0 '' grep -q 'Median cancel latency' map.svg
BELAY_WORKERS=1 expect 0 'Median wake latency.*Median cancel latency' \
    "$bench" topology --measure --rounds 1

# The guide's table of settings agrees with the code's.
expect 0 'BELAY_WORKERS: 1 to' "$bench" topology --help
# shellcheck disable=SC2016 # The backquotes are Markdown's.
mapfile -t rows < <(sed -En 's/^  BELAY_(\w+): (.*) \(default (.*)\)$/| `\L\1\E` | \3 | \2 |/p' <<<"$said")
((${#rows[@]} > 10)) || fail "--help lists too few settings" "$said"
for row in "${rows[@]}"; do
    grep -qF "$row" "$guide" || fail "docs/tuning.md lacks a row that begins" "$row"
done
finish
