#!/usr/bin/env bash
# Runs the programs of the README and the tutorial, and checks what those pages say of them.
set -euo pipefail
programs=$1
pid=
trap '[[ -z $pid ]] || kill "$pid" 2>/dev/null || true' EXIT

same() {
    [[ $1 == "$2" ]] || { echo "expected \"$2\", got \"$1\"" >&2 && exit 1; }
}

# Starts a server on a free port, and sets pid and port.
start() {
    coproc { exec "$programs/manual_$1" 0 2>&1; }
    pid=$!
    read -r _ _ _ port <&"${COPROC[0]}"
}

# hears DESCRIPTOR LINE; the end of the stream reads as an empty line.
hears() {
    local line
    read -r -t 60 line <&"$1" || (($? == 1))
    same "$line" "$2"
}

same "$("$programs/manual_hello")" $'1\n2\n3'
same "$("$programs/manual_deadline" | sort)" \
    $'both: Connection timed out\nquick: Success\nslow: Cancelled'

start echo
exec 3<>"/dev/tcp/127.0.0.1/$port"
echo "on belay" >&3
hears 3 "on belay"
kill "$pid"
wait "$pid" || true

start server
exec 3<>"/dev/tcp/127.0.0.1/$port" 4<>"/dev/tcp/127.0.0.1/$port"
printf '9000\n' >&4
printf '1\n' >&3
hears 3 "done"
hears 4 "too slow"
kill -TERM "$pid"
hears 3 ""
hears 4 ""
wait "$pid"
pid=
