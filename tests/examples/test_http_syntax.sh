#!/usr/bin/env bash
# What RFC 9112 asks of http_server and hedge_proxy, whichever llhttp they are built with.
set -euo pipefail
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

client=''
hello='GET / HTTP/1.1\r\nHost: a\r\n\r\n'
post='POST /echo HTTP/1.1\r\nHost: a\r\n'
chunked="${post}Transfer-Encoding: chunked\r\n\r\n"

# expect_refusal STATUS TEXT [REASON]: and the request that follows it gets no answer.
expect_refusal() {
    expect 0 "^HTTP/1.1 $1 .*Connection: close.*${3-}" say "$2$hello"
    [[ $said != *Hello* ]] || fail "$2 should end the connection" "$said"
}

# ask TEXT: prints the answer to a request that closes. A proxy would take `say` for a hang-up.
# shellcheck disable=SC2317 # `expect` calls it
ask() {
    connect client
    send "$client" "${1/'\r\n'/'\r\nConnection: close\r\n'}"
    receive "$client"
}

expect_greeting() {
    expect 0 '^HTTP/1.1 200.*Hello from belay$' ask "$1"
}

check_hosts() {
    expect_refusal 400 'GET / HTTP/1.1\r\n\r\n' 'no Host'
    expect_refusal 400 'GET http://a/ HTTP/1.1\r\n\r\n' 'no Host'
    expect_refusal 400 'POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n'
    for version in 1.0 1.1; do
        expect_refusal 400 "GET / HTTP/$version\r\nHost: a\r\nhOST: a\r\n\r\n" 'more than one Host'
    done
    for host in 'a b' a/b u@a a:b a:1:2 :80 '[::1' '[a]' '[::1]a' ::1 a%2 'a?' '\xc3\xa9'; do
        expect_refusal 400 "GET / HTTP/1.1\r\nHost: $host\r\n\r\n" 'Host is not'
    done
    for host in '' 'A-b.c_d:80 ' a: 127.0.0.1 '[::1]:80' a%2e; do
        expect_greeting "GET / HTTP/1.1\r\nHost: $host\r\n\r\n"
    done
    expect_greeting 'GET / HTTP/1.0\r\n\r\n'
}

check_targets() {
    for target in http://b/ HTTP://b:80 'http://b?x=/y' 'https://[::1]/?x'; do
        expect_greeting "GET $target HTTP/1.1\r\nHost: a\r\n\r\n"
    done
    for target in http:/// http://:80/ http://u@b/ http://b:c/ ftp://b/ b '*' '/#x' '/\t' '/\xff'; do
        expect_refusal 400 "GET $target HTTP/1.1\r\nHost: a\r\n\r\n"
    done
    expect 0 '^HTTP/1.1 404' ask 'OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n'
    expect_refusal 501 'CONNECT a:1 HTTP/1.1\r\nHost: a:1\r\n\r\n'
}

check_lines_and_framing() {
    for line in 'A : b' 'Content-Length : 0' 'Transfer-Encoding\t: chunked' 'A b: c'; do
        expect_refusal 400 "$post$line\r\n\r\n" 'a space'
    done
    for line in ' A: b' 'A: b\r\n c' 'A: b\nC: d' 'A: b\rC: d' ': b' A '\rA'; do
        expect_refusal 400 "$post$line\r\n\r\n"
    done
    for body in '1\r\nabc0\r\n\r\n' '1\na\r\n0\r\n\r\n' '1\rba\r\n0\r\n\r\n' '0\r\nA : b\r\n\r\n'; do
        expect_refusal 400 "$chunked$body"
    done
    expect 0 $'^HTTP/1.1 200.*\na$' ask "${chunked}1;x=y\r\na\r\n0\r\nHost: b\r\n\r\n"
    expect_refusal 400 'POST /echo HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n'
    expect_refusal 501 "${post}Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n"
}

check_requests() {
    check_hosts
    check_targets
    check_lines_and_framing
}

start http_server
backend_pid=$pid
check_requests
start hedge_proxy --backend "127.0.0.1:$port"
check_requests
stop
pid=$backend_pid stop

# The backend gets a path and one Host, and is not asked what the proxy should refuse.
start_odd_backend
start hedge_proxy --backend "$odd" --hedge-ms 1000000
expect_refusal 400 'GET /target HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n'
expect_refusal 400 'GET /target HTTP/1.1\r\nHost: a\r\nA : b\r\n\r\n'
expect 0 '' cat requests
forwarded=$'\r\n.*Via: 1.1 belay'
expect 0 "[^/]/target\?q Host: b:81$forwarded" get / --request-target 'http://b:81/target?q'
expect 0 "/target Host: a$forwarded" get /target -H 'Host: a' -H 'Connection: Host'
expect 0 "/target Host: $odd" get /target --http1.0 -H Host:
get / --request OPTIONS --request-target http://b >/dev/null
expect 0 '^OPTIONS \*$' tail -n 1 requests

# A response loses a space before a colon. A folded line is not passed on.
expect 0 $'^HTTP/1.1 200 OK\r\nKept: yes\r\nVia: 1.1 belay\r\nContent-Length: 3\r\n\r\nabc$' get /spaced
expect 0 '^HTTP/1.1 502' get /folded
stop
finish
