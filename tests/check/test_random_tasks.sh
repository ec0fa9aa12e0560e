#!/usr/bin/env bash
# For plain scalars, clang's own flow analysis knows which locals an await loses. On random task
# functions, belay-check must name exactly the same ones.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
command -v clang >/dev/null || exit 77

seed=${BELAY_TEST_SEED:-1}
RANDOM=$seed
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
tasks=150
locals=4

# Every jump is conditional: clang would count an await in dead code.
statement() {
    local depth=$1 in_loop=$2 v=t${task}_$((RANDOM % locals))
    case $((RANDOM % (depth ? 19 : 11))) in
    0 | 1) echo "use($v);" ;;
    2 | 3) echo "$v = get();" ;;
    4) echo "PAUSE;" ;;
    5) echo "BELAY_CATCH($v, belay_yield());" ;;
    6) echo "use(get() && ($v = get()));" ;;
    7) echo "use(get() ? ($v = 1) : ($v = 2));" ;;
    8) echo "if (get()) BELAY_RETURN($v);" ;;
    9) echo "if (get()) goto label$((RANDOM % 2));" ;;
    10) if ((in_loop)); then echo "if (get()) break; else if (get()) continue;"; fi ;;
    11 | 12) block "if (get() || ($v = get()))" "$depth" "$in_loop" && block else "$depth" "$in_loop" ;;
    13) block "while (get() && ($v = get()))" "$depth" 1 ;;
    14) block "for ($v = 0; get();)" "$depth" 1 ;;
    15) block "for (; get(); $v = get())" "$depth" 1 ;;
    16) block 'do' "$depth" 1 && echo "while ($v);" ;;
    17) block "switch (get()) { case 0:" "$depth" 0 && block "case 1:" "$depth" 0 && echo "}" ;;
    18) block "switch (get()) { case 0:" "$depth" 0 && block "break; default:" "$depth" 0 && echo "}" ;;
    esac
}

# block HEADER DEPTH IN_LOOP
block() {
    local i
    echo "$1 {"
    for ((i = RANDOM % 3; i >= 0; i--)); do statement $(($2 - 1)) "$3"; done
    echo "}"
}

{
    echo "#include \"$PWD/samples/sample.h\""
    for ((task = 0; task < tasks; task++)); do
        echo "SAMPLE(t$task) { BELAY_BEGIN;"
        for ((n = 0; n < locals; n++)); do echo "int t${task}_$n = get();"; done
        block label0: 3 0
        block label1: 3 0
        echo "BELAY_END; }"
    done
} >"$scratch/tasks.c"

# Prints the locals that a command's errors name.
named_by() {
    { "$@" 2>&1 || true; } | sed -nE "s/.*error: [^']*'(t[0-9]+_[0-9]+)'.*/\1/p" | sort -u
}

named_by clang -fsyntax-only -ferror-limit=0 -I ../../include "$scratch/tasks.c" >"$scratch/clang"
named_by "$checker" "$scratch/tasks.c" >"$scratch/checker"
lost=$(wc -l <"$scratch/clang")
((lost > tasks * locals / 10 && lost < tasks * locals * 9 / 10)) ||
    fail "$lost lost locals are too few or too many to prove much"
expect 0 '' diff "$scratch/clang" "$scratch/checker"
((failures == 0)) || echo "BELAY_TEST_SEED=$seed"
finish
