/*
 * Connecting to an address.
 */
#include "io/net/socket.h"
#include "io/stream/stream.h"

#include <belay/net.h>
#include <belay/time.h>

#include <unistd.h>

#define FIRST_PAUSE_NS BELAY_US(100)
#define LONGEST_PAUSE_NS BELAY_MS(20)

/* A value, since a drop would report an error that it overtook. */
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
    /* Within one machine it is over already, and asking costs less than watching. */
    if (error == -EINPROGRESS)
        return -EINTR;
    if (error == -EALREADY)
        return -EAGAIN;
    /* A Unix listener's backlog is full, and no event will say when it has room. */
    return error == -EAGAIN ? BACKLOG_FULL : error;
}

static int attempt_connect(struct belay__descriptor *descriptor, belay_wait *wait)
{
    return belay__descriptor_try(descriptor, BELAY__WRITERS, call_connect,
                                 belay__turn_argument(wait), 0);
}

static belay_op connect_once(belay_await *await, belay_stream *stream, belay_address *address)
{
    static const struct belay__turn_type type =
        BELAY__TURN_TYPE("connect", BELAY__WRITERS, attempt_connect, NULL);

    return belay__turn(await, &type, &stream->descriptor, address);
}

static int open_stream(belay_stream **stream, int family)
{
    int fd = belay__socket_new(family);

    if (fd < 0)
        return fd;
    *stream = belay__stream_new(fd, belay__stream_kind_of(family));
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
    for (self->pause_ns = FIRST_PAUSE_NS;; self->pause_ns *= 2) {
        BELAY_AWAIT_INTO(self->status, connect_once(BELAY_AWAITING, self->stream, &self->address));
        if (self->status != BACKLOG_FULL)
            break;
        if (self->pause_ns > LONGEST_PAUSE_NS)
            self->pause_ns = LONGEST_PAUSE_NS;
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
