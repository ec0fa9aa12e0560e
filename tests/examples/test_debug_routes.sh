#!/usr/bin/env bash
# http_server's /debug/tasks, /debug/cancels, and /metrics.
set -euo pipefail
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

client=''

# says PATH FILTER: whether the jq filter holds for the answer.
# shellcheck disable=SC2317 # `eventually` calls it
says() {
    get "$1" --no-include --fail | jq --exit-status "$2" >/dev/null
}

start http_server --timeout-ms 600000 --grace-ms 1
expect 0 '^HTTP/1.1 200.*tracing: on, hits: ' get /debug/cancels
for _ in 1 2 3; do
    connect client
    send "$client" 'GET /sleep?ms=1000000 HTTP/1.1\r\n\r\n'
done
eventually "the dump should fold the three sleepers" says '/debug/tasks?json' \
    '[.folds[] | select(any(.facts[]; .kind == "frame" and .name == "nap")).count] == [3]'
expect 0 'Content-Type: text/plain.*frame nap at [^ ]*http_server.c:[0-9]+: belay_sleep' get /debug/tasks
expect 0 'Content-Type: application/json' get '/debug/tasks?json'

disconnect "$client"
eventually "the trace should name the sleep that a leaving client cancelled" \
    says '/debug/cancels?json' 'any(.awaits[]; .at.name == "nap" and .count == 1)'

expect 0 'version=0.0.4.*belay_tasks\{worker="1"\}.*belay_cancel_latency_seconds_count [1-9]' get /metrics
stop

BELAY_TRACE=off start http_server
expect 0 'tracing: off' get /debug/cancels
stop
finish
