/*
 * Listening and accepting.
 *
 * On both drivers a connection leaves the kernel's queue only by a direct call, made by the task
 * that is about to receive it. So a listener hoards nothing, the backlog holds clients back, and a
 * cancelled accept has nothing to put back. An accept in the ring would save one call in the thirty
 * microseconds that a connection costs.
 */
#include "io/socket.h"
#include "io/stream.h"
#include "sched/report.h"

#include <belay/net.h>
#include <belay/runtime.h>

#include <limits.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define FIRST_PAUSE_NS BELAY_MS(1)
#define LONGEST_PAUSE_NS BELAY_MS(100)
#define REPORT_INTERVAL_NS BELAY_SEC(10)

/* The descriptor's lock guards the last two fields. The others are constant. */
struct belay_listener {
    struct belay__descriptor descriptor;
    belay_address address;
    bool adopted;
    bool keep_local;
    struct stat file; /* the Unix socket's file that it made; otherwise zero */
    unsigned accepted;
    int64_t next_report_ns;
};

static belay_listener *listener_of(struct belay__descriptor *descriptor)
{
    return BELAY_CONTAINER_OF(descriptor, belay_listener, descriptor);
}

/* Empty unless it is a Unix socket with a file. */
static const char *path_of(const belay_address *address)
{
    if (address->storage.ss_family != AF_UNIX)
        return "";
    return (const char *)&address->storage + offsetof(struct sockaddr_un, sun_path);
}

/* The descriptor may linger until its watch has ended, so the address is given up here. */
static void stop(struct belay__descriptor *descriptor)
{
    const belay_listener *listener = listener_of(descriptor);
    const char *path = path_of(&listener->address);
    struct stat file;

    /* Another process may still be accepting from one that was handed to us. */
    if (listener->adopted)
        return;
    shutdown(descriptor->fd, SHUT_RDWR);
    if (*path && lstat(path, &file) == 0 && file.st_dev == listener->file.st_dev &&
        file.st_ino == listener->file.st_ino)
        unlink(path);
}

static void destroy(struct belay__descriptor *descriptor)
{
    free(listener_of(descriptor));
}

static const struct belay__descriptor_type listener_type = {.stop = stop, .destroy = destroy};

static int bind_and_listen(int fd, const belay_address *address,
                           const belay_listen_options *options)
{
    int family = address->storage.ss_family;
    /* So that a restart need not wait for the last run's connections to time out. */
    int error = belay__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);

    if (!error && options->reuse_port)
        error = belay__socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (!error && family == AF_INET6)
        error = belay__socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, options->ipv6_only);
    if (!error)
        error =
            belay__status_of(bind(fd, (const struct sockaddr *)&address->storage, address->size));
    if (!error)
        error = belay__status_of(listen(fd, options->backlog ? options->backlog : INT_MAX));
    return error;
}

int belay_listen_at(belay_listener **listener, const belay_address *address,
                    const belay_listen_options *options)
{
    static const belay_listen_options defaults;

    if (!options)
        options = &defaults;
    if (options->backlog < 0)
        return -EINVAL;
    belay_listener *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;

    int fd = belay__socket_new(address->storage.ss_family);
    int error = fd < 0 ? fd : bind_and_listen(fd, address, options);
    if (!error)
        error = belay__socket_address(fd, false, &made->address);
    if (!error && *path_of(&made->address))
        error = belay__status_of(lstat(path_of(&made->address), &made->file));
    if (error) {
        if (fd >= 0)
            close(fd);
        free(made);
        return error;
    }
    belay__descriptor_init(&made->descriptor, &listener_type, fd);
    made->keep_local = options->keep_local;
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

int belay_listener_adopt(belay_listener **listener, int fd)
{
    belay_listener *made = calloc(1, sizeof *made);
    int status = made ? belay__socket_adopt(fd, true) : -ENOMEM;

    if (status >= 0)
        status = belay__socket_address(fd, false, &made->address);
    if (status >= 0)
        status = belay__set_blocking(fd, false);
    if (status < 0) {
        free(made);
        return status;
    }
    belay__descriptor_init(&made->descriptor, &listener_type, fd);
    made->adopted = true;
    *listener = made;
    return 0;
}

const belay_address *belay_listener_address(const belay_listener *listener)
{
    return &listener->address;
}

int belay_listener_port(const belay_listener *listener)
{
    return belay_address_port(&listener->address);
}

int belay_listener_fd(belay_listener *listener)
{
    return belay__descriptor_fd(&listener->descriptor);
}

void belay_listener_close(belay_listener *listener)
{
    if (listener)
        belay__descriptor_close(&listener->descriptor);
}

belay_listener *belay_listener_retain(belay_listener *listener)
{
    belay__descriptor_retain(&listener->descriptor);
    return listener;
}

void belay_listener_release(belay_listener *listener)
{
    if (listener)
        belay__descriptor_release(&listener->descriptor);
}

/* accept(2) lists the errors that belong to one client and not to the listener. */
static bool is_clients_own(int error)
{
    return error == -ECONNABORTED || error == -EPROTO || error == -ENETDOWN ||
           error == -ENOPROTOOPT || error == -EHOSTDOWN || error == -ENONET ||
           error == -EHOSTUNREACH || error == -ENETUNREACH;
}

/* -ENOSPC is epoll's limit on watches. */
static bool is_shortage(int error)
{
    return error == -EMFILE || error == -ENFILE || error == -ENOBUFS || error == -ENOMEM ||
           error == -ENOSPC;
}

static int call_accept(int fd, void *context)
{
    int result = belay__status_of(accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

    (void)context;
    return is_clients_own(result) ? -EINTR : result;
}

struct accept {
    belay_stream **stream;
    int64_t pause_ns;
};

/* For the first in line. It unlocks meanwhile, since the hook is the program's. */
static void report_shortage(belay_listener *listener, int error, int64_t now_ns)
{
    char text[BELAY_ADDRESS_TEXT_BYTES];

    if (now_ns < listener->next_report_ns)
        return;
    listener->next_report_ns = now_ns + REPORT_INTERVAL_NS;
    belay__descriptor_unlock(&listener->descriptor);
    belay__report(BELAY_REPORT_NOTICE, error, "clients of %s must wait to be accepted",
                  belay_address_format(&listener->address, text));
    belay__descriptor_lock(&listener->descriptor);
}

/* Nothing announces a free descriptor, and an accept without one fails at once. */
static int pause_for(belay_listener *listener, belay_wait *wait, int error)
{
    struct accept *accept = BELAY_WAIT_DATA(wait, struct accept);
    int64_t now_ns = belay_now();

    report_shortage(listener, error, now_ns);
    belay_wake_at(wait, now_ns + accept->pause_ns);
    accept->pause_ns =
        2 * accept->pause_ns < LONGEST_PAUSE_NS ? 2 * accept->pause_ns : LONGEST_PAUSE_NS;
    return BELAY_STILL_WAITING;
}

static int attempt_accept(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_listener *listener = listener_of(descriptor);
    /* Memory comes first, since a connection cannot be put back. */
    belay_stream *stream =
        belay__stream_new(-1, belay__stream_kind_of(listener->address.storage.ss_family));
    int fd =
        stream ? belay__descriptor_try(descriptor, BELAY__READERS, call_accept, NULL, 0) : -ENOMEM;

    if (fd < 0) {
        free(stream);
        if (descriptor->error)
            return descriptor->error;
        return is_shortage(fd) ? pause_for(listener, wait, fd) : fd;
    }

    stream->descriptor.fd = fd;
    /* Its first read goes to its worker's driver, whose answer brings the task there. */
    belay__descriptor_set_ready(&stream->descriptor, BELAY__READERS, false);
    if (!listener->keep_local && belay__settings_here()->steal != BELAY_STEAL_NONE)
        stream->descriptor.home = (int16_t)(listener->accepted++ % belay_worker_count());
    *BELAY_WAIT_DATA(wait, struct accept)->stream = stream;
    return 0;
}

belay_op belay_accept_op(belay_await *await, belay_listener *listener, belay_stream **stream)
{
    static const struct belay__turn_type type =
        BELAY__TURN_TYPE("accept", BELAY__READERS, attempt_accept, NULL);
    belay_wait *wait;

    belay_await_check_pointer(await, stream);
    int status = belay__turn_begin(await, &type, &listener->descriptor, &wait);
    if (status < 0)
        return belay_ready(status);
    *BELAY_WAIT_DATA(wait, struct accept) = (struct accept){stream, FIRST_PAUSE_NS};
    return belay__turn_take(wait);
}
