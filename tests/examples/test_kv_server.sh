#!/usr/bin/env bash
# shellcheck disable=SC2016,SC2317 # RESP is full of dollars, and `expect` calls the functions
set -euo pipefail
benchmark=$(realpath "$(dirname "$0")/../../bench/kv")
# shellcheck source=servers.sh
source "$(dirname "$0")/servers.sh"

first='' second='' third=''

cli() {
    timeout $patience redis-cli -h 127.0.0.1 -p "$port" "$@"
}

# expect_reply DESCRIPTOR TEXT: exactly this comes next. It has backslash escapes.
expect_reply() {
    printf %b "$2" >wanted
    receive "$1" "$(wc --bytes <wanted)" >got || true
    cmp --silent wanted got || fail "the reply should be $2" "$(<got)"
}

is_asleep() {
    ! grep --quiet '^State:.[^S]' "/proc/$pid"/task/*/status
}

# block VARIABLE ARGUMENTS: connects and starts a BLPOP, which first sends the replies before it.
block() {
    connect "$1"
    send "${!1}" "PING\r\nBLPOP $2\r\n"
    expect_reply "${!1}" '+PONG\r\n'
    eventually "the BLPOP should come to wait" is_asleep
}

start kv_server
at_rest=$(sockets)

# Strings and lists, in any letter case and with any bytes.
expect 0 '^PONG$' cli ping
expect 0 '^OK$' cli SeT key value
expect 0 '^value$' cli GET key
expect 0 '^\(nil\)$' cli --no-raw get nothing
head --bytes 3000000 /dev/urandom >sent
expect 0 '^OK$' cli -x set large <sent
expect 0 '' cmp sent <(cli get large | head --bytes -1)
expect 0 '^3$' cli rpush list a b c
expect 0 '^a$' cli lpop list
expect 0 '^2$' cli llen list
for command in 'get list' 'rpush key a' 'lpop key' 'blpop nothing key 0'; do
    read -ra words <<<"$command"
    expect 0 '^WRONGTYPE' cli "${words[@]}"
done
expect 0 '^OK$' cli set list string
expect 0 '^2$' cli del list key nothing
expect 0 '^0$' cli llen list
expect 0 "^ERR unknown command 'no'" cli $'no\r\n+OK'
expect 0 "^ERR wrong number of arguments for 'get'" cli get

# Arrays and inline commands mix in a pipeline, and may come a byte at a time.
pipeline='*3\r\n$3\r\nSET\r\n$3\r\na\0b\r\n$4\r\n\r\n*\n\r\n\r\nget "a\\x00b"\nget a\r\n*1\r\n$4\r\nPING\r\n'
replies='+OK\r\n$4\r\n\r\n*\n\r\n$-1\r\n+PONG\r\n'
connect first
send "$first" "$pipeline"
expect_reply "$first" "$replies"
printf %b "$pipeline" | dd bs=1 status=none >&"$first"
expect_reply "$first" "$replies"
disconnect "$first"
for count in 30 31 32 5000; do
    lines=$(printf '%.0s\\n' $(seq $count))
    connect first
    send "$first" "*2\r\n\$4\r\nECHO\r\n\$$count\r\n$lines\r\nPING\n"
    expect_reply "$first" "\$$count\r\n$lines\r\n+PONG\r\n"
    disconnect "$first"
done
expect 0 'errors: 0, replies: 10000' cli --pipe < <(printf 'SET key%d value\r\n' {1..10000})

# What is not the protocol gets a reason, and ends the connection.
for bad in '*2000000000\r\n' '*1\r\n*1\r\n' '*1\r\n:1\r\n' '*1\r\n$-1\r\n' '*-1\r\n' '*x\r\n' \
    '*1\r\n$1\r\nabcd\r\n' "*$(printf '%0100d' 0)" 'get "a\r\n' \
    '*2\r\n$4\r\nECHO\r\n$2\r\nabc\n' 'ECHO a\0b\r\n' "$(printf '%070000d' 0)"; do
    expect 0 $'^-ERR Protocol error[^\n]*$' say "${bad}PING\r\n"
done
expect 0 '^-ERR this is not an HTTP server.$' say 'POST / HTTP/1.1\r\n\r\nSET key 1\r\n'

# BLPOP looks at its keys in order, and takes fractions of a second.
cli rpush b from-b >/dev/null
cli rpush c from-c >/dev/null
expect 0 '^c.from-c$' cli blpop a c b 0
began=${EPOCHREALTIME/./}
expect 0 '^\(nil\)$' cli --no-raw blpop a c 0.15
((${EPOCHREALTIME/./} - began >= 150000)) || fail "BLPOP should wait"
for bad in -1 x '' nan inf 1s; do expect 0 '^ERR the timeout' cli blpop a "$bad"; done

# Waiters are served in the order that they came.
block first 'other queue 0'
block second 'queue 0'
expect 0 '^1$' cli rpush queue 1
expect_reply "$first" '*2\r\n$5\r\nqueue\r\n$1\r\n1\r\n'
expect 0 '^1$' cli rpush queue 2
expect_reply "$second" '*2\r\n$5\r\nqueue\r\n$1\r\n2\r\n'
disconnect "$first"
disconnect "$second"

# A client that has gone takes no job, however soon the job follows.
connect second
for n in {1..100}; do
    connect first
    printf 'PING\r\nBLPOP jobs 0\r\n' >&"$first"
    read -r -t $patience -u "$first"
    disconnect "$first"
    printf 'RPUSH jobs %d\r\n' "$n" >&"$second"
    read -r -t $patience -u "$second"
    printf 'BLPOP jobs %d\r\n' $patience >&"$second"
    for _ in 1 2 3 4 5; do read -r -t $patience -u "$second" job; done
    [[ $job == "$n"$'\r' ]] || fail "job $n should have been kept" "$job"
done
disconnect "$second"

# Jobs that race with timeouts are each taken exactly once.
consumers=()
for n in 1 2 3; do
    cli -r 400 blpop race 0.0002 >"taken.$n" &
    consumers+=($!)
done
for n in {1..500}; do echo "rpush race $n"; done | cli >/dev/null
wait "${consumers[@]}"
cli -r 500 lpop race >taken.rest
expect 0 '' diff <(seq 500) <(grep -h '^[0-9]' taken.* | sort -n)

# Publishing and subscribing.
connect first
send "$first" 'SUBSCRIBE a b a\r\n'
subscribed='*3\r\n$9\r\nsubscribe\r\n$1\r\n'
expect_reply "$first" "${subscribed}a\r\n:1\r\n${subscribed}b\r\n:2\r\n${subscribed}a\r\n:2\r\n"
expect 0 '^1$' cli publish b news
expect 0 '^0$' cli publish c news
expect_reply "$first" '*3\r\n$7\r\nmessage\r\n$1\r\nb\r\n$4\r\nnews\r\n'
send "$first" 'PING\r\nGET a\r\nUNSUBSCRIBE\r\nPING\r\n'
expect_reply "$first" "*2\r\n\$4\r\npong\r\n\$0\r\n\r\n-ERR a subscriber cannot use 'get'\r\n"
unsubscribed='*3\r\n$11\r\nunsubscribe\r\n$1\r\n'
expect_reply "$first" "${unsubscribed}a\r\n:1\r\n${unsubscribed}b\r\n:0\r\n+PONG\r\n"
expect 0 '^0$' cli publish b news

redis-cli -h 127.0.0.1 -p "$port" subscribe news >shown &
listener=$!
eventually "redis-cli should subscribe" grep -qx 1 shown
expect 0 '^1$' cli publish news headline
eventually "redis-cli should show the message" grep -qx headline shown
kill $listener

# A subscriber that never reads holds up no publisher, and is cut off.
send "$first" 'SUBSCRIBE a\r\n'
expect_reply "$first" "${subscribed}a\r\n:1\r\n"
expect 0 '^1.*0$' cli -r 20 -x publish a <sent
disconnect "$first"

# Neither do clients that reset, or never read their replies, hold up redis-benchmark.
say_and_reset 'BLPOP nothing 0\r\n'
say_and_reset '*2\r\n$3\r\nGET'
connect first
send "$first" "$(printf '%.0sGET large\\r\\n' {1..1000})"
eventually "the replies should fill the socket" is_held_up_by 1
for depth in 1 16; do
    expect 0 'PING_INLINE: [0-9].*PING_MBULK: [0-9].*SET: [0-9].*GET: [0-9].*RPUSH: [0-9]' \
        timeout $patience redis-benchmark -h 127.0.0.1 -p "$port" -q -n 1000 -r 1000 -P $depth \
        -t ping,set,get,rpush
    [[ ! $said =~ WARN|ERR|Error ]] || fail "redis-benchmark should not complain" "$said"
done
disconnect "$first"
expect_rest "$at_rest"
stop

# A drain closes subscribers, and lets a BLPOP finish or cancels it after the grace period.
start kv_server --grace-ms 600000
connect first
send "$first" 'SUBSCRIBE a\r\n'
expect_reply "$first" "${subscribed}a\r\n:1\r\n"
block second 'nothing 0.5'
connect third
send "$third" 'PING\r\nECHO ha'
expect_reply "$third" '+PONG\r\n'
kill -TERM "$pid"
expect 0 '' receive "$first"
is_refusing || fail "a draining server should refuse connections"
send "$third" 'lf\r\n'
expect_reply "$third" '$4\r\nhalf\r\n'
expect_reply "$second" '*-1\r\n'
disconnect "$second"
disconnect "$third"
expect_clean_exit

start kv_server --grace-ms 50
block second 'nothing 0'
stop
expect 0 '' receive "$second"

expect 0 'kv_server +Redis.*SET, 1( +([0-9.]+|inf)){6}.*LPOP, 16( +([0-9.]+|inf)){6}$' \
    "$benchmark" 100 "$examples/.."
finish
