#!/usr/bin/env bash
# A file of belay-bench that uses a private name or header of the library says why, in a comment
# that starts "Private to belay:". The examples use none.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=../support/messages.sh
source tests/support/messages.sh

private='\b(belay|BELAY)__|#\s*include\s*["<](\.\./)*(sched|io|timer)/'
reason='^\s*/?\* Private to belay: \w+ \w+'

for file in bench/*.[ch] bench/*/*.[ch]; do
    if uses=$(grep -nE "$private" "$file"); then
        grep -qE "$reason" "$file" || fail "$file should say why it uses private names" "$uses"
    elif grep -qE "$reason" "$file"; then
        fail "$file explains private names that it does not use"
    fi
done
expect 1 '' grep -rnE --include='*.[ch]' "$private" examples
finish
