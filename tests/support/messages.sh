# shellcheck shell=bash
# For tests of what a compiler or one of our programs says. End the test with `finish`.

failures=0

# fail SUMMARY DETAILS
fail() {
    printf 'FAILED: %s\n%s\n\n' "$1" "${2-}" >&2
    failures=$((failures + 1))
}

finish() {
    exit $((failures > 0))
}

# expect STATUS PATTERN COMMAND...
# Leaves what the command printed in $said. With an empty pattern, that must be nothing.
expect() {
    local wanted=$1 pattern=${2:-^$} status=0
    shift 2
    said=$("$@" 2>&1) || status=$?
    [[ $status == "$wanted" && $said =~ $pattern ]] ||
        fail "$* should exit with $wanted, not $status, and print \"$pattern\"" "$said"
}

# expect_marked_messages FILE MESSAGES
# A line that ends in /* error: PATTERN */ or /* warning: PATTERN */ has such a message, and no
# other line has any.
expect_marked_messages() {
    local file=$1 messages line pattern
    messages=$(grep -E '^[^ ]+ (fatal )?(error|warning): ' <<<"$2" || true)
    while read -r line pattern; do
        grep -qE "^$file:$line:[0-9]+: $pattern" <<<"$messages" ||
            fail "$file:$line should give \"$pattern\"" "$(grep "^$file:$line:" <<<"$messages")"
        messages=$(grep -v "^$file:$line:" <<<"$messages" || true)
    done < <(grep -n '' "$file" | sed -nE 's#^([0-9]+):.*/\* ((error|warning): .*) \*/$#\1 \2#p')
    [[ -z $messages ]] || fail "$file has messages that it should not" "$messages"
}
