#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

# Starts a client that sends 64 MB and never reads.
flood() {
    socat -u /dev/zero,readbytes=64000000 "TCP:127.0.0.1:$port,rcvbuf=4096" 2>/dev/null &
}

# shellcheck disable=SC2317 # `eventually` calls it
is_stopped() {
    ! grep --quiet '^State:.[^T]' "/proc/$pid"/task/*/status
}

start echo_server --grace-ms 100
at_rest=$(sockets)

# Every byte comes back, even after the client has stopped sending.
head --bytes 5000000 /dev/urandom >sent
converse <sent >received
expect 0 '' cmp sent received

# Clients that reset, or never read, hold up nobody and leave nothing behind.
flooders=()
for _ in {1..8}; do
    say_and_reset hello
    flood
    flooders+=($!)
done
eventually "the floods should fill their sockets" is_held_up_by 8
expect 0 '^hello$' say hello
kill "${flooders[@]}"
expect_rest "$at_rest"

# A drain closes an idle connection, and cancels a blocked write after the grace period.
idle=
connect idle
send "$idle" hello
expect 0 '^hello$' receive "$idle" 5
flood
eventually "the flood should fill its socket" is_held_up_by 1
stop
expect 0 '' receive "$idle"

# Bytes that a drain leaves no time for are echoed or reset. They never vanish in a clean end.
start echo_server --grace-ms 0
connect idle
send "$idle" hello
expect 0 '^hello$' receive "$idle" 5
kill -STOP "$pid"
eventually "the server should stop" is_stopped
kill -TERM "$pid"
send "$idle" late
kill -CONT "$pid"
[[ $(receive "$idle" 2>&1) =~ late|reset ]] || fail "the last bytes should not vanish"
expect_clean_exit
finish
