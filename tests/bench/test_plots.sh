#!/usr/bin/env bash
# --plot draws what was measured, in the file that was named, whatever is in its name.
set -euo pipefail
# shellcheck source=tool.sh
source "$(dirname "$0")/tool.sh"

expect_json 'length == 2' run cancel-load --samples 4 --sweep n=1,2 --plot load.svg
expect 0 'cancel-load n=1.*cancel-load n=2.*cancel-load p99' cat load.svg

expect_json 'length == 1' run cancel-load --samples 1 --n 1 --plot one.PNG
expect 0 'PNG' head -c 4 one.PNG

for name in '|touch ran.svg' $'`touch ran`\'"\n!touch ran #.svg' '~é @x\n.svg'; do
    expect_json 'length == 1' run fib --n 2 --time 0 --plot "$name"
    expect 0 '</svg>' cat -- "$name"
done
[[ ! -e ran && ! -e ran.svg ]] || fail "a file's name was run as a command"
finish
