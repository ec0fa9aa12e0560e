#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

hello='GET / HTTP/1.1\r\nHost: a\r\n\r\n'
long_sleep='GET /sleep?ms=1000000 HTTP/1.1\r\nHost: a\r\n\r\n'
client='' idle='' slow=''

# statuses TEXT: sends it, stays connected, and prints the status of each response.
# shellcheck disable=SC2317 # `expect` calls it
statuses() {
    connect client
    send "$client" "$1"
    receive "$client" >responses
    grep -ao '^HTTP/1.1 ...' responses | cut -c 10- | paste -s -d ' '
}

start http_server --timeout-ms 600000
at_rest=$(sockets)

# Routes and methods.
expect 0 '^HTTP/1.1 200 OK.*Date: .* GMT.*Content-Length: 17.*Hello from belay$' get /
expect 0 '^HTTP/1.1 200' get '/?x=1'
expect 0 '^HTTP/1.1 200' get / --http2
expect 0 '^HTTP/1.1 404' get /slee
expect 0 '^HTTP/1.1 404' get /sleepy
expect 0 '^HTTP/1.1 405.*Allow: GET, HEAD' get / --request DELETE
expect 0 '^HTTP/1.1 405.*Allow: POST' get /echo
expect 0 $'Content-Length: 17\r\n\r$' say 'HEAD / HTTP/1.1\r\nHost: a\r\n\r\n'
for query in '' '?' '?ms=' '?ms=-1' '?ms=1x' '?xms=1' '?ms=99999999999999999999' '?ms=1&percent=101'; do
    expect 0 '^HTTP/1.1 400.*/sleep\?ms=N' get "/sleep$query"
done
expect 0 'Slept' get '/sleep?ms=1000000&percent=0'
began=${EPOCHREALTIME/./}
expect 0 '^HTTP/1.1 200.*Slept' get '/sleep?a=b&ms=150'
((${EPOCHREALTIME/./} - began >= 150000)) || fail "/sleep should wait"

# Bodies: plain, chunked, and sent only when invited.
head --bytes 3000000 /dev/urandom >sent
for header in 'Expect:' 'Transfer-Encoding: chunked' 'Expect: 100-continue'; do
    get /echo --no-include --data-binary @sent --header "$header" --expect100-timeout 999 >received
    expect 0 '' cmp sent received
done

# Keep-alive, pipelining and closing.
expect 0 '^200 200 404 200 200$' statuses "${hello}GET /sleep?ms=20 HTTP/1.1\r\nHost: a\r\n\r\n\
GET /nothing HTTP/1.1\r\nHost: a\r\n\r\nPOST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nab\n\r\n\
GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n$hello"
expect 0 '^200$' statuses "GET / HTTP/1.0\r\n\r\n$hello"
expect 0 'keep-alive.*Hello.*Hello' say "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n$hello"
printf "%.0s$hello" {1..20000} >pipeline
expect 0 '^20000$' grep -c Hello <(converse <pipeline)

# An answer is not held back for a later request that is slow or unfinished.
for later in "$long_sleep" 'GET / HT'; do
    connect client
    send "$client" "$hello$later"
    expect 0 '^HTTP/1.1 200' receive "$client" 12
    disconnect "$client"
done

# A request may come a byte at a time.
connect client
request=$'POST /echo HTTP/1.0\r\nEmpty:\r\nContent-Length: 2\r\n\r\nhi'
for ((i = 0; i < ${#request}; i++)); do send "$client" "${request:i:1}"; done
expect 0 $'^HTTP/1.1 200.*\nhi$' receive "$client"
disconnect "$client"

# Refusals, which arrive even though the client is still sending.
expect 0 '^200 400$' statuses "${hello}nonsense\r\n\r\n$hello"
expect 0 '^HTTP/1.1 400' say 'GET / HTTP/1.1\r\nHost: a\r\nHost'
expect 0 '^HTTP/1.1 400' say 'GET /\r\n\r\n'
expect 0 '^HTTP/1.1 400' say \
    'POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n'
expect 0 '^HTTP/1.1 200' get / --header "Large: $(printf '%016000d' 0)"
expect 0 '^HTTP/1.1 431' say "GET / HTTP/1.1\r\nHost: a\r\nLarge: $(printf '%0500000d' 0)\r\n\r\n"
expect 0 '^HTTP/1.1 431' say "GET / HTTP/1.1\r\nHost: a\r\n$(printf 'A%d: b\\r\\n' {1..129})\r\n"
truncate --size 17M large
expect 0 '^HTTP/1.1 413' get /echo --data-binary @large
expect 0 'HTTP/1.1 413' get /echo --data-binary @large --header 'Transfer-Encoding: chunked'

# Clients that reset, leave or never read hold up nobody, and their requests are cancelled.
readers=()
for _ in {1..8}; do
    say_and_reset "$long_sleep"
    say_and_reset 'GET / HT'
    expect 0 '' say "$long_sleep"
    socat -u ./pipeline,ignoreeof "TCP:127.0.0.1:$port,rcvbuf=4096" &
    readers+=($!)
done
eventually "the clients that never read should fill their sockets" is_held_up_by 8
expect_wrk / 200
expect_wrk '/sleep?ms=1' 200
# A plain reset, which the server's reads tell it of. After a half-close it would report the loss.
kill -KILL "${readers[@]}"
wait "${readers[@]}" 2>/dev/null || true
expect_rest "$at_rest"
stop

# The deadline covers the work, the arrival of the request and the reading of the response.
start http_server --timeout-ms 200
expect 0 '^HTTP/1.1 504' get '/sleep?ms=1000000'
connect slow
(printf 'GET / HTTP/1.1\r\nHost: a\r\n' && while printf a; do sleep 0.05; done) 1>&"$slow" 2>/dev/null &
expect 0 '^HTTP/1.1 408' receive "$slow" 12
expect 0 '^408$' statuses 'POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nab'
expect 1 'reset by peer|Broken pipe' timeout $patience socat -u - "TCP:127.0.0.1:$port,rcvbuf=4096" \
    < <(while cat pipeline; do :; done 2>/dev/null)
expect_rest "$at_rest"
stop

# A connection that is idle for too long is closed.
start http_server --idle-ms 200
began=${EPOCHREALTIME/./}
connect idle
expect 0 '' receive "$idle"
((${EPOCHREALTIME/./} - began >= 200000)) || fail "an idle connection should get its time"
stop

# A drain stops accepting, closes idle connections, and lets a request finish.
start http_server --grace-ms 600000
connect idle
connect slow
send "$slow" 'POST /echo HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n'
expect 0 '100 Continue' receive "$slow" 25
kill -TERM "$pid"
expect 0 '' receive "$idle"
is_refusing || fail "a draining server should refuse connections"
send "$slow" hi
expect 0 $'^HTTP/1.1 200.*Connection: close.*\nhi$' receive "$slow"
disconnect "$slow"
expect_clean_exit

# A request that outlasts the grace period is cancelled, and told so.
start http_server --grace-ms 50
connect slow
send "$slow" "$hello$long_sleep"
expect 0 '^HTTP/1.1 200' receive "$slow" 12
stop
expect 0 'HTTP/1.1 503.*shutting down' receive "$slow"
finish
