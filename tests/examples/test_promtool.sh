#!/usr/bin/env bash
# Prometheus's own checker accepts /metrics.
set -euo pipefail
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

if [[ -z ${CI-} ]] && ! command -v promtool >/dev/null; then
    echo "SKIPPED: promtool is not installed"
    exit 77
fi

start http_server --debug-port 0
expect 0 '^HTTP/1.1 200' get '/sleep?ms=1'
get_debug /metrics --no-include --fail >page
expect 0 'belay_cancel_latency_seconds_count [0-9]' cat page
expect 0 '' promtool check metrics <page
stop
finish
