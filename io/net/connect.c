/*
 * Connecting to an address, or to the first of several that accepts.
 */
#include "io/fd/socket.h"
#include "io/stream/stream.h"
#include "sched/base/backoff.h"

#include <belay/net.h>
#include <belay/resolve.h>
#include <belay/retry.h>

#include <stdlib.h>
#include <unistd.h>

#define CONNECT_DELAY_NS BELAY_MS(250) /* as RFC 8305 recommends */
#define FIRST_PAUSE_NS BELAY_US(100)
#define LONGEST_PAUSE_NS BELAY_MS(20)

/*
 * A Unix listener has no room yet. This is not an error code: if the task were dropped before it
 * had seen one, the runtime would report that error as lost.
 */
enum { BACKLOG_FULL = 1 };

/* Nobody listens there. Disconnecting frees the port at once, for the server that is to come. */
static int refuse_self(int fd)
{
    static const belay_address nobody = {.size = sizeof(struct sockaddr)};

    belay__socket_connect(fd, &nobody);
    return -ECONNREFUSED;
}

/* The first call starts the handshake, and each later one tells how it stands. */
static int call_connect(int fd, void *context)
{
    const belay_address *address = context;
    int error = belay__socket_connect(fd, address);

    if (!error)
        return belay__socket_is_own_peer(fd, address) ? refuse_self(fd) : 0;
    /* On loopback the handshake is over already, so call again at once instead of polling. */
    if (error == -EINPROGRESS)
        return -EINTR;
    if (error == -EALREADY)
        return -EAGAIN;
    /* No event says when a full backlog has room, so the task tries again by the clock. */
    return error == -EAGAIN ? BACKLOG_FULL : error;
}

static int attempt_connect(struct belay__descriptor *descriptor, belay_wait *wait)
{
    int result = belay__descriptor_call(descriptor, BELAY__WRITERS, call_connect,
                                        belay__io_wait_argument(wait), 0);

    return result == -EAGAIN ? belay__descriptor_poll(descriptor, BELAY__WRITERS) : result;
}

static belay_op connect_once(belay_await *await, belay_stream *stream, belay_address *address)
{
    BELAY__DEFINE_IO_WAIT(type, "connect", BELAY__WRITERS, attempt_connect, NULL);

    return belay__io_wait(await, &type, &stream->descriptor, address);
}

static int open_stream(belay_stream **stream, int family)
{
    int fd = belay__socket_new(family);

    if (fd < 0)
        return fd;
    *stream = belay__stream_new(fd, belay__transport_for(family));
    if (!*stream) {
        close(fd);
        return -ENOMEM;
    }
    /* Servers seldom speak first, so a direct call would find nothing. */
    belay__descriptor_set_ready(&(*stream)->descriptor, BELAY__READERS, false);
    return 0;
}

struct belay__connect {
    belay_stream **result;
    belay_address address;
    belay_stream *stream;
    int64_t pause_ns;
    int status;
};

BELAY_STATIC_TASK(belay__connect)
{
    BELAY_BEGIN;
    BELAY_CHECKPOINT;
    BELAY_CHECK(open_stream(&self->stream, self->address.storage.ss_family));
    BELAY_DEFER(belay_stream_close(self->stream));
    for (;;) {
        BELAY_AWAIT_INTO(self->status, connect_once(BELAY_AWAITING, self->stream, &self->address));
        if (self->status != BACKLOG_FULL)
            break;
        self->pause_ns = belay__backoff(self->pause_ns, FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
        BELAY_AWAIT(belay_sleep(self->pause_ns));
    }
    *self->result = self->stream;
    self->stream = NULL;
    BELAY_END;
}

belay_op belay_connect_to_op(belay_await *await, belay_stream **stream,
                             const belay_address *address)
{
    belay_await_check_pointer(await, stream);
    return belay_call_op(await, belay__connect, .result = stream, .address = *address);
}

belay_op belay_connect_unix_op(belay_await *await, belay_stream **stream, const char *path)
{
    belay_address address;
    int error = belay_address_unix(&address, path);

    if (error)
        return belay_ready(belay_await_cancelled(await) ? BELAY_CANCELLED : error);
    return belay_connect_to_op(await, stream, &address);
}

/* One address. The hedge copies it, so the results go to the original. */
struct belay__connect_attempt {
    struct belay__connect_attempt *original;
    const belay_address *address;
    belay_stream *stream;
    int status;
};

BELAY_STATIC_TASK(belay__connect_attempt)
{
    BELAY_BEGIN;
    BELAY_CATCH(self->original->status, belay_connect_to(&self->original->stream, self->address));
    BELAY_RETURN(self->original->status);
    BELAY_END;
}

static void close_loser(void *context, int index, int value)
{
    struct belay__connect_attempt *attempts = context;

    (void)value;
    belay_stream_close(attempts[index].stream);
}

/* "Network is unreachable" from IPv6 would hide "Connection refused" from IPv4. */
static bool says_little(int error)
{
    return error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL || error == -ENETUNREACH;
}

static int clearest_error(const struct belay__connect_attempt *attempts, int count, int first)
{
    for (int i = 0; says_little(first) && i < count; i++) {
        if (attempts[i].status < 0 && !says_little(attempts[i].status))
            return attempts[i].status;
    }
    return first;
}

struct belay__connect_any {
    belay_stream **result;
    const belay_address *addresses;
    int count;
    struct belay__connect_attempt *attempts;
    int winner;
    int status;
};

BELAY_STATIC_TASK(belay__connect_any)
{
    BELAY_BEGIN;
    self->attempts = malloc(self->count * sizeof *self->attempts);
    if (!self->attempts)
        BELAY_RETURN(-ENOMEM);
    BELAY_DEFER(free(self->attempts));
    for (int i = 0; i < self->count; i++)
        self->attempts[i] = (struct belay__connect_attempt){.original = &self->attempts[i],
                                                            .address = &self->addresses[i]};

    BELAY_CATCH(self->status,
                belay_hedge(BELAY_TASK_TYPE(belay__connect_attempt), self->attempts, self->count,
                            .delay_ns = CONNECT_DELAY_NS, .winner = &self->winner,
                            .dispose = close_loser, .context = self->attempts, .quiet = true));
    if (self->status < 0)
        BELAY_RETURN(clearest_error(self->attempts, self->count, self->status));
    *self->result = self->attempts[self->winner].stream;
    BELAY_END;
}

belay_op belay_connect_any_op(belay_await *await, belay_stream **stream,
                              const belay_address *addresses, int count)
{
    belay_await_check_pointer(await, stream);
    belay_await_check_pointer(await, addresses);
    if (count <= 0)
        return belay_ready(-EINVAL);
    if (count == 1)
        return belay_connect_to_op(await, stream, addresses);
    return belay_call_op(await, belay__connect_any, .result = stream, .addresses = addresses,
                         .count = count);
}
