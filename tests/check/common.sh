# shellcheck shell=bash
# Sourced by the tests of belay-check, whose argument is the build directory.

build=$(realpath "$1")
checker=$build/tools/check/belay-check
if [[ ! -x $checker ]]; then
    echo "SKIPPED: belay-check was not built, since libclang is missing"
    exit 77
fi
cd "$(dirname "$0")" || exit
source ../support/messages.sh
export LC_ALL=C

# expect STATUS PATTERN COMMAND...
# Leaves what the command printed in $said. With an empty pattern, that must be nothing.
expect() {
    local wanted=$1 pattern=${2:-^$} status=0
    shift 2
    said=$("$@" 2>&1) || status=$?
    [[ $status == "$wanted" && $said =~ $pattern ]] ||
        fail "$* should exit with $wanted, not $status, and print \"$pattern\"" "$said"
}
