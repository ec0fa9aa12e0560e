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
