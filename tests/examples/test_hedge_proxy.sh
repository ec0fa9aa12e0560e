#!/usr/bin/env bash
set -euo pipefail
benchmark=$(realpath "$(dirname "$0")/../../bench/hedge")
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

never=1000000
client=''

start http_server
backend_pid=$pid backend_port=$port backend=127.0.0.1:$port

start_odd_backend

# Requests and responses pass through whole.
start hedge_proxy --backend "localhost:$backend_port" --hedge-ms 1
expect 0 '^HTTP/1.1 200 OK.*Via: 1.1 belay.*Hello from belay$' get /
expect 0 '^HTTP/1.1 404 Not Found' get /nothing
expect 0 $'Content-Length: 17\r\n\r$' get / --head
expect 0 '^HTTP/1.1 501' say 'CONNECT 127.0.0.1:1 HTTP/1.1\r\nHost: a\r\n\r\n'
head --bytes 3000000 /dev/urandom >sent
get /echo --no-include --data-binary @sent --header 'Transfer-Encoding: chunked' >received
expect 0 '' cmp sent received

# While hedges are won and lost all around, each client gets its own response.
get '/sleep?ms=2&percent=50&n=[1-1500]' --parallel --parallel-max 20 >hedged 2>/dev/null &
hedging=$!
transfers=()
for n in {1..300}; do
    transfers+=(--next --data "<$n>" --write-out " $n\n" "http://127.0.0.1:$port/echo")
done
curl --disable --silent "${transfers[@]:1}" >echoed
expect 0 '^300$' grep -c '^<\([0-9]*\)> \1$' echoed
wait $hedging
expect 0 '^1500$' grep -c Slept hedged
expect_wrk '/sleep?ms=5&percent=10' 50
eventually "an idle proxy should use no CPU" uses_no_cpu
stop

# A slow request is sent again, and the loser's connection is closed.
start hedge_proxy --backend "$odd" --hedge-ms 20
expect 0 'second$' get /stall-once/loser
eventually "the loser should be cancelled" test -e closed.loser
stop

# The deadline cancels every attempt. A POST is sent only once, and half a response is not pooled.
start hedge_proxy --backend "$odd" --hedge-ms 0 --timeout-ms 300
at_rest=$(sockets)
expect 0 '^HTTP/1.1 504' get /stall/post --request POST
expect 0 '^HTTP/1.1 504' get /half
expect_rest "$at_rest"
(($(grep -c /stall/post requests) <= 1)) || fail "a POST should not be hedged" "$(<requests)"
stop

start hedge_proxy --backend "$odd" --hedge-ms $never --grace-ms 50
at_rest=$(sockets)

# A client that leaves takes its attempt with it.
connect client
send "$client" 'GET /stall/left HTTP/1.1\r\nHost: a\r\n\r\n'
eventually "the request should reach the backend" grep -q /stall/left requests
disconnect "$client"
eventually "the attempt should be cancelled" test -e closed.left
expect_rest "$at_rest"

# Connections are used again, and stale ones are survived.
expect 0 "^$(get /connection --no-include)$" get /connection --no-include
expect 0 'fine$' get /then-ignore
expect 0 '^HTTP/1.1 200.*number' get /connection
expect 0 'first$' get /twice
expect 0 '^HTTP/1.1 200.*number' get /connection
number=${said##* }
expect 0 'fine$' get /then-close
eventually "the backend should close" has_ended "$number"
expect 0 '^HTTP/1.1 200.*number' get /connection --request POST

# Headers for one hop stop here, and every way of framing a response is understood.
expect 0 '^Host: [^:]*:[0-9]*..Kept: yes..Via: 1.1 belay.$' get /headers --no-include -H User-Agent: \
    -H Accept: -H 'Connection: keep-alive, secret' -H 'Secret: 1' -H 'Kept: yes' -H 'Upgrade: h2c'
for path in /chunked /until-close /interim; do
    expect 0 $'^HTTP/1.1 200.*Content-Length: 3\r\n\r\nabc$' get $path
done
expect 0 '^HTTP/1.1 304' get /not-modified
expect 0 '^HTTP/1.1 204.*Kept: yes' get /no-reason
expect 0 '^HTTP/1.1 502' get /cut-short
expect 0 '^HTTP/1.1 502' get /nonsense

# A drain cancels what outlasts the grace period.
connect client
send "$client" 'GET /stall/drained HTTP/1.1\r\nHost: a\r\n\r\n'
eventually "the request should reach the backend" grep -q /stall/drained requests
stop
expect 0 '^HTTP/1.1 503' receive "$client"

# But it lets a request finish, and accepts no more.
start hedge_proxy --backend "$odd" --hedge-ms $never --grace-ms $never
connect client
send "$client" 'GET /when-told HTTP/1.1\r\nHost: a\r\n\r\n'
eventually "the request should reach the backend" grep -q /when-told requests
kill -TERM "$pid"
eventually "a draining proxy should refuse connections" is_refusing
touch told
expect 0 '^HTTP/1.1 200.*finished$' receive "$client"
disconnect "$client"
expect_clean_exit

# A backend that is down is passed over, even by a POST. With none left, the client is told why.
start hedge_proxy --backend "$backend" --backend "$odd" --hedge-ms $never
kill -TERM "$backend_pid"
pid=$backend_pid expect_clean_exit
for _ in 1 2 3 4; do expect 0 '^HTTP/1.1 200.*number' get /connection --request POST; done
stop
start hedge_proxy --backend "$backend"
expect 0 '^HTTP/1.1 502.*Connection refused' get /
stop

expect 0 'p99.*direct( +[0-9.]+){4}.*no hedge( +[0-9.]+){4}.*after 2 ms( +[0-9.]+){4}$' \
    "$benchmark" 20 "$examples/.."
finish
