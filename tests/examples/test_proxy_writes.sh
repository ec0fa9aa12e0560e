#!/usr/bin/env bash
# hedge_proxy and requests that change something: each is sent once, and may be answered early.
set -euo pipefail
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

start_odd_backend

# No hedge follows an attempt that fails, unless the method is safe.
start hedge_proxy --backend "$odd" --hedge-ms 1000000
for pair in GET:2 OPTIONS:2 POST:1 PUT:1 DELETE:1 PATCH:1; do
    expect 0 '^HTTP/1.1 502' get /nonsense --request "${pair%:*}"
    expect 0 "^${pair#*:}$" grep -c "^${pair%:*} /nonsense" requests
done

# Nor is the request repeated when a pooled connection closes under it.
for method in POST PUT DELETE; do
    expect 0 'fine$' get /then-ignore
    expect 0 '^HTTP/1.1 502' get /connection --request $method
done

# upload PATH SIZE [CURL OPTION...]
upload() {
    head --bytes "$2" /dev/urandom >sent
    get "$1" --data-binary @sent --header Expect: "${@:3}"
}

# A refusal arrives whether or not the body fits in the sockets, and its connection is not pooled.
large=15000000
for size in 10 200000 $large; do
    for path in /refuse/and-close /refuse/and-wait; do
        expect 0 '^HTTP/1.1 413 Too Large.*Too large$' upload $path "$size"
        expect 0 '^HTTP/1.1 200.*number' get /connection --request POST
    done
    expect 0 '^HTTP/1.1 413' upload /refuse/until-close "$size"
    expect 0 '^HTTP/1.1 413.*broke off' upload /refuse/cut-short "$size"
done
touch refused

# A reset does not end a response cleanly, even if it is the sender that meets it first.
for _ in {1..5}; do expect 0 '^HTTP/1.1 502' upload /reset $large; done

# A backend that says yes early still gets the whole body, and one may answer as it reads.
expect 0 '^HTTP/1.1 200.*accepted$' upload /accept/$large $large
eventually "the backend should get the whole body" cmp --silent sent accepted
upload /mirror/$large $large --no-include >received
expect 0 '' cmp sent received
stop
finish
