#!/usr/bin/env bash
# Mistakes are named before anything is measured, and input works as people type it.
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"

expect 0 '^belay-bench [0-9]+\.[0-9]+' "$bench" --version
expect 0 'run .*compare .*serve ' "$bench" --help
expect 0 '--rounds R' "$bench" compare --help
expect 2 'Usage' "$bench"
expect 2 'unknown command "walk"' "$bench" walk
expect 2 'name a workload' "$bench" run
expect 2 '^belay-bench: unknown workload "fob"' "$bench" run fib fob
expect 2 'bad option "--speed"' "$bench" run fib --speed
expect 2 '--n needs a value' "$bench" run fib --n
for bad in '' -1 1.5 ten 1e30 nan 5x; do
    expect 2 "--n takes a whole number .* not \"$bad\"" "$bench" run fib --n "$bad"
done
expect 2 '--turn takes a time with its unit' "$bench" run cancel-load --turn 10
expect 2 '--wait takes sleep, .* or socket, not "godot"' "$bench" run cancel-load --wait godot
expect 2 '--rate does not apply to fib' "$bench" run fib --rate 5
expect 2 'must be positive' "$bench" run spawn --n 0
expect 2 'power of 10' "$bench" run skynet --n 50
expect 2 'at least 2 workers' "$bench" run cancel-stuck --workers 1
expect 2 'more than 20M tasks' "$bench" run cancel-flat --n 1M --depth 1k
expect 2 'name of a parameter' "$bench" run fib --sweep colour=1
expect 2 'a name and values' "$bench" run fib --sweep n
expect 2 '^belay-bench: fib: --n must be 45 or less' "$bench" run fib --sweep n=5,99
expect 2 'ends in .svg or .png' "$bench" run fib --plot plot.pdf
expect 1 'cannot write "missing/plot.svg"' "$bench" run fib --plot missing/plot.svg
expect 1 'needs gnuplot' env PATH=/nonexistent "$bench" run fib --plot plot.svg
expect 1 'Too many open files' bash -c 'ulimit -n 64 && exec "$@"' - "$bench" run cancel-io --workers 1
expect 1 'cannot write the output' bash -c 'exec "$@" >/dev/full' - "$bench" --version

expect_json '[.[].n] == [10, 1500]' RUN Spawn --time '0 MS' --sweep $' N = 10 , 1.5K\r'
expect 0 'p50 .*p99\.9 .*max .* 3 samples.*turns a second.*#' \
    "$bench" run cancel-load --n 2 --samples 3
expect 0 'fib n=2 .*fib n=3 ' "$bench" run fib --time 0 --sweep n=2,3
finish
