#!/usr/bin/env bash
# `compare`, against stand-ins for the peers whose figures are known.
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"

# write_peer NAME IDIOMS VALUE...: it reports each value in turn, and logs its arguments.
write_peer() {
    write_program "$1" <<TEXT
echo "\$*" >>$1.log
values=(${*:3})
value=\${values[\$(wc -l <$1.log) - 1]}
echo '{"unit":"ns","value":'\$value',"p50":5,"max":9,"samples":200,"idiom":"a","idioms":$2}'
TEXT
    rm -f "$1.log"
}

write_peers() {
    write_peer fast '{"a":3000,"b":9000}' 3000 1000 2000
    write_peer near '{"a":4000,"b":4100}' 4000 4000 4000
    write_peer slow '{"a":90000}' 90000 90000 90000
}
small=(compare fib --n 3 --workers 1 --time 0 --peers './fast, ./near, ./slow')

write_peers
# shellcheck disable=SC2016 # It is jq's variable.
expect_json '.[0] | (.results | map({(.peer): .}) | add) as $of |
    ($of.fast | [.min, .median, .max]) == [1000, 2000, 3000] and
    ($of.belay.reports | length) == 3 and ($of.slow.reports | length) == 1 and
    (.ratio * $of.belay.median - 2000 | fabs) < 0.01' "${small[@]}"
expect 0 '^2$' grep -c -e '--idiom a' fast.log
expect 1 '^0$' grep -c -e '--idiom' near.log

write_peers
expect 0 '\| fib 3 +\| +1 \|.*\| 2\.00 us \(1\.00-3\.00\) +\|.*5x (met|MISSED)' \
    "$bench" "${small[@]}" --thorough --markdown table.md
[[ $said == "$(<table.md)" ]] || fail "--markdown should write the table" "$(<table.md)"
expect 0 '^3$' grep -cv -e '--idiom' slow.log

write_peers
expect 0 'cancel-load 1, p99' \
    "$bench" compare cancel-load --n 1 --workers 1 --rounds 1 --peers ./fast --plot load.svg
expect 0 'belay.*fast' cat load.svg

# The matrix: each cell is the median of its rounds, and a peer may lack a row.
write_program cells <<'TEXT'
echo "$*" >>cells.log
values=(3000 1000 2000)
p99=${values[$(wc -l <cells.log) - 1]}
echo '{"unit":"ns","value":'"$p99"',"load":"idle","cells":{"task":{"p99":'"$p99"',"max":4000}}}'
TEXT
write_program lacks <<<"echo '{\"unsupported\":true}'"
expect 0 'idle, worst p99.*cells: from.*2\.00 us / 4\.00 us.*task under idle, with a p99 of 2\.00 us' \
    "$bench" compare cancel-matrix --load idle --samples 1 --workers 1 --peers ./cells,./lacks \
    --plot matrix.svg
expect 0 '^3$' grep -c -e '--load idle --samples 1' cells.log
expect 0 'belay: p99.*cells: p99' cat matrix.svg
expect 2 'apply only to cancel-matrix' "$bench" "${small[@]}" --load idle

# A peer that fails costs only its own figures.
write_peers
write_program slow <<<'echo not JSON'
write_program near <<<'exit 3'
expect 1 'failed with status 3.*slow gave no figure for fib.*2\.00 us' "$bench" "${small[@]}"

# Ctrl-C, during the second round.
write_peers
write_program near <<'TEXT'
[[ ! -e once ]] || { kill -INT $PPID && exec sleep 60; }
touch once
echo '{"unit":"ns","value":1234}'
TEXT
expect 130 '\| 1\.23 us +\|' "$bench" "${small[@]}"

expect 1 'cannot run the peer "./absent"' "$bench" compare --peers ./absent
expect 2 'the peers have no workload "mutex"' "$bench" compare mutex --peers ./fast
expect 2 '--workers takes a whole number' "$bench" compare --workers 1,,2 --peers ./fast
expect 1 'cannot write "missing/table.md"' "$bench" "${small[@]}" --markdown missing/table.md
finish
