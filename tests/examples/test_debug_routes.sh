#!/usr/bin/env bash
# http_server's /debug/tasks, /debug/cancels, and /metrics.
set -euo pipefail
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

client=''

# says PATH FILTER: whether the jq filter holds for the answer.
# shellcheck disable=SC2317 # `eventually` calls it
says() {
    get_debug "$1" --no-include --fail | jq --exit-status "$2" >/dev/null
}

# shellcheck disable=SC2317 # `expect` calls it
listeners() {
    ss --listening --tcp --numeric --processes | awk -v owner="pid=$pid," '$0 ~ owner { print $4 }' |
        sort | paste -s -d ' '
}

start http_server --debug-port 0 --timeout-ms 600000 --grace-ms 1
expect 0 '^HTTP/1.1 200.*tracing: on, hits: ' get_debug /debug/cancels
for _ in 1 2 3; do
    connect client
    send "$client" 'GET /sleep?ms=1000000 HTTP/1.1\r\nHost: a\r\n\r\n'
done
eventually "the dump should fold the three sleepers" says '/debug/tasks?json' \
    '[.folds[] | select(any(.facts[]; .kind == "frame" and .name == "nap")).count] == [3]'
expect 0 'Content-Type: text/plain.*frame nap at [^ ]*http_server.c:[0-9]+: belay_sleep' get_debug /debug/tasks
expect 0 'Content-Type: application/json' get_debug '/debug/tasks?json'

disconnect "$client"
eventually "the trace should name the sleep that a leaving client cancelled" \
    says '/debug/cancels?json' 'any(.awaits[]; .at.name == "nap" and .count == 1)'

expect 0 'version=0.0.4.*belay_tasks\{worker="1"\}.*belay_cancel_latency_seconds_count [1-9]' get_debug /metrics
stop

BELAY_TRACE=off start http_server --debug-port 0
expect 0 'tracing: off' get_debug /debug/cancels
stop

# The pages are off by default, and never on the port that a proxy would pass requests to.
start http_server
expect 0 "^127.0.0.1:$port$" listeners
expect 0 '^HTTP/1.1 404' get /metrics
stop
start http_server --debug-port 0
for path in /debug/tasks '/debug/cancels?json' /metrics; do
    expect 0 '^HTTP/1.1 404' get "$path"
done
expect 0 '^HTTP/1.1 404' get_debug /
expect 1 "127.0.0.1 port $debug_port: Address already in use" \
    "$examples/http_server" --port 0 --workers 1 --debug-port "$debug_port"
stop

# They stay on 127.0.0.1, whatever --host says.
start http_server --host 127.0.0.2 --debug-port 0
expect 0 "^127.0.0.1:$debug_port 127.0.0.2:$port$" listeners
stop
finish
