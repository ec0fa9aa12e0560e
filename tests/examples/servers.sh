# shellcheck shell=bash
# Sourced by the tests of the example servers, whose argument is the build directory.
# The functions act on the server that $pid and $port name.

examples=$(realpath "$1")/examples
sources=$(realpath "$(dirname "$0")")
# shellcheck source=../support/messages.sh
source "$(dirname "$0")/../support/messages.sh"
export LC_ALL=C NO_PROXY='*' no_proxy='*'
export BELAY_STALL_NS=off # a busy machine stalls workers, and the logs are to stay empty
patience=30               # seconds; only a failure waits this long
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true; rm -rf "$scratch"' EXIT
trap : PIPE
cd "$scratch" || exit
ulimit -S -n "$(ulimit -H -n)"

# start PROGRAM OPTION...: sets $pid and $port, and $debug_port if the options ask for one.
start() {
    local line debug_line=''
    mkfifo announcement
    (exec "$examples/$1" --port 0 --workers 2 "${@:2}" >announcement 2>"log.$BASHPID") &
    pid=$!
    {
        read -r -t $patience line || true
        [[ $* != *--debug-port* ]] || read -r -t $patience debug_line || true
    } <announcement
    debug_port=${debug_line:+${debug_line##*:}}
    rm announcement
    if [[ $line =~ ^$1\ listening\ on\ 127\.0\.0\.[12]:([0-9]+)$ ]]; then
        port=${BASH_REMATCH[1]}
    elif grep -q io_uring "log.$pid"; then
        echo "SKIPPED: $(<"log.$pid")"
        exit 77
    else
        fail "$1 should say where it listens" "$line$(<"log.$pid")"
        finish
    fi
}

# eventually DESCRIPTION COMMAND...
eventually() {
    local deadline=$((SECONDS + patience))
    until "${@:2}"; do
        ((SECONDS < deadline)) || { fail "$1" && return; }
        sleep 0.01
    done
}

has_ended() {
    ! kill -0 "$1" 2>/dev/null
}

# The server exits with 0, and has never logged a word.
expect_clean_exit() {
    local status=0
    eventually "the server should exit" has_ended "$pid"
    has_ended "$pid" || finish
    wait "$pid" || status=$?
    [[ $status == 0 && ! -s log.$pid ]] ||
        fail "the server should exit quietly with 0, not $status" "$(<"log.$pid")"
}

stop() {
    kill -TERM "$pid"
    expect_clean_exit
}

# connect VARIABLE: opens a connection, and stores its descriptor.
connect() {
    local opened
    exec {opened}<>"/dev/tcp/127.0.0.1/$port"
    printf -v "$1" %s "$opened"
}

disconnect() {
    local closing=$1
    exec {closing}>&-
}

# send DESCRIPTOR TEXT: in one write, with backslash escapes.
send() {
    printf %b "$2" >"sending.$BASHPID"
    cat "sending.$BASHPID" >&"$1"
}

# receive DESCRIPTOR [BYTES]: prints that much, or all until the server closes.
receive() {
    if (($# > 1)); then
        timeout $patience head --bytes "$2" <&"$1"
    else
        timeout $patience cat <&"$1"
    fi
}

# Sends stdin, shuts down its sending side, and prints the answer.
converse() {
    timeout $patience socat -t $patience - "TCP:127.0.0.1:$port"
}

# say TEXT: as converse, for text with backslash escapes.
say() {
    printf %b "$1" | converse
}

# say_and_reset TEXT
say_and_reset() {
    printf %b "$1" | socat -u - "TCP:127.0.0.1:$port,linger=0,shut-none"
}

is_refusing() {
    ! (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null
}

sockets() {
    find "/proc/$pid/fd" -lname 'socket:*' 2>/dev/null | wc -l
}

# has_sockets COUNT
has_sockets() {
    (($(sockets) == $1))
}

# is_held_up_by COUNT: whether so many clients have stopped the server from sending to them.
is_held_up_by() {
    # The columns are the local address, the state (01 is established) and the bytes unsent.
    awk -v port="$(printf ':%04X$' "$port")" -v wanted="$1" \
        '$2 ~ port && $4 == "01" && $5 !~ /^0+:/ { held++ } END { exit held < wanted }' /proc/net/tcp
}

cpu_ticks() {
    awk '{ print $14 + $15 }' "/proc/$pid/stat"
}

uses_no_cpu() {
    local before
    before=$(cpu_ticks)
    sleep 0.2
    (($(cpu_ticks) == before))
}

# expect_rest SOCKETS: the server comes back to so many sockets, and to using no CPU.
expect_rest() {
    eventually "the server should have $1 sockets again" has_sockets "$1"
    eventually "an idle server should use no CPU" uses_no_cpu
}

# get PATH [CURL OPTION...]: prints the head and the body.
get() {
    curl --disable --silent --show-error --include --max-time $patience "${@:2}" \
        "http://127.0.0.1:$port$1"
}

# get_debug PATH [CURL OPTION...]: as get, from the debug port.
get_debug() {
    port=$debug_port get "$@"
}

# Starts a server that runs odd_backend for each connection, and sets $odd to its address.
start_odd_backend() {
    cp "$sources/odd_backend" .
    touch requests
    socat -d -d TCP-LISTEN:0,bind=127.0.0.1,fork EXEC:./odd_backend,nofork 2>socat.log &
    eventually "socat should listen" grep -qs 'listening on' socat.log
    # shellcheck disable=SC2034 # for the caller
    odd=$(grep -o -m 1 '127.0.0.1:[0-9]*' socat.log)
}

# expect_wrk PATH CONNECTIONS: a second of load meets no error.
expect_wrk() {
    expect 0 'Requests/sec: +[1-9]' \
        wrk -t1 -c"$2" -d1s --timeout ${patience}s "http://127.0.0.1:$port$1"
    [[ ! $said =~ errors|Non-2xx ]] || fail "wrk should meet no error at $1" "$said"
}
