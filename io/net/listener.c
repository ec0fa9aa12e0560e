/*
 * Listening and accepting.
 *
 * On both drivers a connection leaves the kernel's queue only by a direct call, made by the task
 * that is about to receive it. So a listener buffers nothing, the backlog holds clients back, and a
 * cancelled accept has nothing to put back. An accept in the ring would save one call in the thirty
 * microseconds that a connection costs.
 */
#include "io/fd/socket.h"
#include "io/net/port.h"
#include "io/net/socket_file.h"
#include "io/stream/stream.h"
#include "sched/base/backoff.h"
#include "sched/base/heap.h"
#include "sched/state/options.h"
#include "sched/state/report.h"

#include <belay/net.h>
#include <belay/runtime.h>

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_PAUSE_NS BELAY_MS(1)
#define LONGEST_PAUSE_NS BELAY_MS(100)
#define REPORT_INTERVAL_NS BELAY_SEC(10)

/* An accept pauses after this many failures, since their cause may not be the clients after all. */
enum { FAILURES_IN_A_ROW = 64 };

/* The descriptor's lock guards the last three fields. */
struct belay_listener {
    struct belay__port port;
    bool keep_local;                /* constant, like `file` */
    struct belay__socket_file file; /* the one that it made, if any */
    unsigned without_defaults; /* connections that were queued before it was adopted, and inherit
                                  nothing */
    unsigned accepted;
    int64_t next_report_ns;
};

static belay_listener *listener_of(struct belay__descriptor *descriptor)
{
    return BELAY_CONTAINER_OF(descriptor, belay_listener, port.descriptor);
}

static void stop(struct belay__descriptor *descriptor)
{
    const belay_listener *listener = listener_of(descriptor);

    belay__port_stop(descriptor);
    belay__socket_file_remove(&listener->port.address, listener->file);
}

static void destroy(struct belay__descriptor *descriptor)
{
    free(listener_of(descriptor));
}

static const struct belay__descriptor_type listener_type = {.stop = stop, .destroy = destroy};

static int open_socket(const belay_address *address, const void *context)
{
    const belay_listen_options *options = context;
    int family = address->storage.ss_family;
    int fd = belay__socket_new(family);

    if (fd < 0)
        return fd;
    /* So that a restart need not wait for the last run's connections to time out. */
    int error = belay__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (!error && options->reuse_port)
        error = belay__socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (!error && family == AF_INET6)
        error = belay__socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, options->ipv6_only);
    if (!error)
        error = belay__socket_file_bind(fd, address);
    if (!error)
        error = belay__status_of(listen(fd, options->backlog ? options->backlog : INT_MAX));
    if (error)
        close(fd);
    return error ?: fd;
}

int belay_listen_at_sized(belay_listener **listener, const belay_address *address,
                          const belay_listen_options *options, size_t options_size)
{
    belay_listen_options known;

    if (BELAY__OPTIONS_READ(&known, options, options_size))
        return -ENOTSUP;
    if (known.backlog < 0)
        return -EINVAL;
    belay_listener *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;

    int error = belay__port_bind(&made->port, &listener_type, address, open_socket, &known);
    if (error) {
        /* It may have got as far as making its file, unless the file is another's. */
        if (error != -EADDRINUSE)
            belay__socket_file_remove(address, belay__socket_file_at(address));
        free(made);
        return error;
    }
    made->file = belay__socket_file_at(&made->port.address);
    made->keep_local = known.keep_local;
    *listener = made;
    return 0;
}

int belay_listen(belay_listener **listener, const char *host, int port)
{
    belay_address address;

    return belay_address_parse(&address, host, port) ?: belay_listen_at(listener, &address, NULL);
}

int belay_listen_unix(belay_listener **listener, const char *path)
{
    belay_address address;

    return belay_address_unix(&address, path) ?: belay_listen_at(listener, &address, NULL);
}

/* Returns how many connections wait for an accept, or 0 if it is not TCP. */
static unsigned count_queued(int fd)
{
    struct tcp_info info = {0};

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_unacked; /* which has this meaning for a listener */
}

int belay_listener_adopt(belay_listener **listener, int fd)
{
    belay_listener *made = calloc(1, sizeof *made);
    int family = made ? belay__socket_adopt(fd, true) : -ENOMEM;
    int flags = family < 0 ? family : belay__status_of(fcntl(fd, F_GETFL));
    int error = flags < 0 ? flags : belay__status_of(fcntl(fd, F_SETFL, flags | O_NONBLOCK));

    if (!error)
        error = belay__port_adopt(&made->port, &listener_type, fd);
    if (error) {
        if (flags >= 0)
            fcntl(fd, F_SETFL, flags);
        free(made);
        return error;
    }
    made->without_defaults = count_queued(fd);
    *listener = made;
    return 0;
}

const belay_address *belay_listener_address(const belay_listener *listener)
{
    return &listener->port.address;
}

int belay_listener_port(const belay_listener *listener)
{
    return belay_address_port(&listener->port.address);
}

int belay_listener_fd(belay_listener *listener)
{
    return belay__port_fd(&listener->port);
}

void belay_listener_close(belay_listener *listener)
{
    if (listener)
        belay__descriptor_close(&listener->port.descriptor);
}

belay_listener *belay_listener_retain(belay_listener *listener)
{
    belay__descriptor_retain(&listener->port.descriptor);
    return listener;
}

void belay_listener_release(belay_listener *listener)
{
    if (listener)
        belay__descriptor_release(&listener->port.descriptor);
}

/* The errors of accept(2) that concern one client, or the network, and not the listener. */
static bool is_transient(int error)
{
    switch (-error) {
    case ECONNABORTED:
    case ECONNRESET:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ENETDOWN:
    case ENETUNREACH:
    case ENONET:
    case ENOPROTOOPT:
    case EOPNOTSUPP:
    case EPERM:
    case EPROTO:
    case EPROTONOSUPPORT:
    case ESOCKTNOSUPPORT:
    case ETIMEDOUT:
        return true;
    default:
        return false;
    }
}

/* -ENOSPC is epoll's limit on registrations. */
static bool is_shortage(int error)
{
    return error == -EMFILE || error == -ENFILE || error == -ENOBUFS || error == -ENOMEM ||
           error == -ENOSR || error == -ENOSPC;
}

static int call_accept(int fd, void *context)
{
    (void)context;
    return belay__status_of(accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

struct accept {
    belay_stream **stream;
    int64_t pause_ns;
    unsigned failures; /* transient ones, since it last found the queue empty */
};

/* For the first in the queue. It unlocks meanwhile, since the hook is the program's. */
static void report_pause(belay_listener *listener, int error, int64_t now_ns)
{
    char text[BELAY_ADDRESS_TEXT_BYTES];

    if (now_ns < listener->next_report_ns)
        return;
    listener->next_report_ns = now_ns + REPORT_INTERVAL_NS;
    belay__descriptor_unlock(&listener->port.descriptor);
    belay__report(BELAY_REPORT_NOTICE, error, "clients of %s must wait to be accepted",
                  belay_address_format(&listener->port.address, text));
    belay__descriptor_lock(&listener->port.descriptor);
}

/* Nothing announces a free descriptor, and an accept without one fails at once. */
static int pause_for(belay_listener *listener, belay_wait *wait, int error)
{
    struct accept *accept = BELAY_WAIT_DATA(wait, struct accept);
    int64_t now_ns = belay_now();

    report_pause(listener, error, now_ns);
    accept->pause_ns = belay__backoff(accept->pause_ns, FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
    belay_wake_at(wait, now_ns + accept->pause_ns);
    return BELAY_STILL_WAITING;
}

/* Decides between trying again, pausing and returning `status`. */
static int handle_no_connection(belay_listener *listener, belay_wait *wait, int status)
{
    struct accept *accept = BELAY_WAIT_DATA(wait, struct accept);

    if (listener->port.descriptor.error)
        return listener->port.descriptor.error;
    if (is_transient(status) && ++accept->failures % FAILURES_IN_A_ROW != 0)
        return belay__io_wait_yield(wait);
    if (is_transient(status) || is_shortage(status))
        return pause_for(listener, wait, status);
    accept->failures = 0;
    return status;
}

static int attempt_accept(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_listener *listener = listener_of(descriptor);
    int family = listener->port.address.storage.ss_family;
    /* Memory comes first, since a connection cannot be put back. */
    belay_stream *stream = belay__stream_new(-1, belay__transport_for(family));
    int fd = stream ? belay__port_try_read(&listener->port, call_accept, NULL) : -ENOMEM;

    if (fd < 0) {
        belay__heap_free(stream);
        return handle_no_connection(listener, wait, fd);
    }
    if (listener->without_defaults > 0) {
        listener->without_defaults--;
        belay__socket_set_defaults(fd, family);
    }

    stream->descriptor.fd = fd;
    /* The first read then waits on the home worker's driver, which brings the task there. */
    belay__descriptor_set_ready(&stream->descriptor, BELAY__READERS, false);
    if (!listener->keep_local && belay__settings_here()->steal != BELAY_STEAL_NONE)
        stream->descriptor.home = (int16_t)(listener->accepted++ % belay_worker_count());
    *BELAY_WAIT_DATA(wait, struct accept)->stream = stream;
    return 0;
}

belay_op belay_accept_op(belay_await *await, belay_listener *listener, belay_stream **stream)
{
    BELAY__DEFINE_IO_WAIT(type, "accept", BELAY__READERS, attempt_accept, NULL);
    belay_wait *wait;

    belay_await_check_pointer(await, stream);
    int status = belay__io_wait_begin(await, &type, &listener->port.descriptor, &wait);
    if (status < 0)
        return belay_ready(status);
    *BELAY_WAIT_DATA(wait, struct accept) = (struct accept){.stream = stream};
    return belay__io_wait_enqueue(wait);
}
