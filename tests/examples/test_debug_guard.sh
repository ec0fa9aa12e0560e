#!/usr/bin/env bash
# The debug pages refuse a client that has no loopback address. It gets one in a network of its own.
set -euo pipefail
if [[ $# == 1 ]]; then
    unshare --map-root-user --net true || { echo "SKIPPED: no network namespaces" && exit 77; }
    exec unshare --map-root-user --net "$0" "$1" isolated
fi
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

PATH+=:/usr/sbin:/sbin
stranger=192.0.2.1
ip link set lo up
ip address add $stranger/32 dev lo

start http_server
expect 0 '^HTTP/1.1 200' get / --interface $stranger
for path in /debug/tasks '/debug/cancels?json' /metrics; do
    expect 0 '^HTTP/1.1 200' get "$path"
    expect 0 '^HTTP/1.1 403' get "$path" --interface $stranger --header 'X-Forwarded-For: 127.0.0.1'
done
stop
finish
