#!/usr/bin/env bash
# gdb's belay-tasks reads from a core file the same dump that the program printed before it died.
set -euo pipefail
# shellcheck source=../../support/messages.sh
source "$(dirname "$0")/../../support/messages.sh"
program=$(realpath --canonicalize-existing "$1/tests/sched/diagnostics/diagnostics_crash")
script=$(realpath "$(dirname "$0")/../../../tools/gdb/belay.py")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# shellcheck disable=SC2317 # `expect` calls it
debug() {
    gdb -nx -batch -iex 'set debuginfod enabled off' -x "$script" "$@"
}

# A core has no clock, so the times differ.
without_times() {
    sed -nE '/^tasks: /,$ { s/[0-9]+\.[0-9] (us|ms|s)\b/TIME/g; p }'
}

if grep -qaE '__asan_report|__tsan_write' "$program"; then
    echo "SKIPPED: a sanitizer's shadow memory would make the core huge"
    exit 77
elif ! grep -qaF timers_due_ns "$program"; then # only debugging information names a member
    expect 1 'lacks debugging information' debug -ex belay-tasks "$program"
    finish
fi

# gdb writes the core, since where the kernel puts one is the machine's own business.
expect 0 'SIGABRT.*Saved corefile' debug -ex 'run >printed' -ex 'generate-core-file core' "$program"
without_times <printed >wanted
expect 0 'task crash, running' cat wanted

for command in belay-tasks 'belay-tasks belay__this_worker->runtime'; do
    expect 0 'due in 3[56][0-9][0-9]\.[0-9] s' debug -ex "$command" "$program" core
    without_times <<<"$said" >got
    expect 0 '' diff wanted got
done
expect 1 'cannot find the runtime' debug -ex 'belay-tasks nonsense' "$program" core
finish
