#!/usr/bin/env bash
# What all the servers share: options, start-up errors, the descriptor limit and signals.
set -euo pipefail
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

for server in echo_server http_server kv_server 'hedge_proxy --backend 127.0.0.1:1'; do
    read -ra command <<<"$server"
    program=("$examples/${command[0]}" "${command[@]:1}")

    expect 0 '--port N .*--grace-ms N .*\(default 5000\)' "${program[@]}" --help
    for bad in 65536 -1 80x '' 99999999999999999999999; do
        expect 2 "--port wants a whole number from 0 to 65535, not \"$bad\"" \
            "${program[@]}" --port "$bad"
    done
    expect 2 '--workers wants a whole number from 1' "${program[@]}" --workers 0
    expect 2 '--host wants IP-ADDRESS, not "1.2.3"' "${program[@]}" --host 1.2.3
    expect 2 "unrecognized option '--prot'.*--help" "${program[@]}" --prot 1
    expect 2 'requires an argument' "${program[@]}" --port
    expect 2 'unexpected argument "80"' "${program[@]}" 80

    ulimit -S -n 100
    start "${command[@]}"
    ulimit -S -n "$(ulimit -H -n)"
    expect 0 "$(ulimit -H -n) +$(ulimit -H -n)" grep 'open files' "/proc/$pid/limits"
    expect 1 "127.0.0.1 port $port: Address already in use" "${program[@]}" --port "$port"
    kill -INT "$pid"
    expect_clean_exit

    # An idle connection does not make a drain wait.
    start "${command[@]}" --grace-ms 600000
    at_rest=$(sockets)
    connect idle
    eventually "$server should accept" has_sockets $((at_rest + 1))
    stop
    expect 0 '' receive "${idle:?}"
    disconnect "$idle"
done

expect 2 'at least one --backend' "$examples/hedge_proxy"
for bad in host :80 host: host:0 host:http http://host:80; do
    expect 2 "--backend wants HOST:PORT, not \"$bad\"" "$examples/hedge_proxy" --backend "$bad"
done
finish
