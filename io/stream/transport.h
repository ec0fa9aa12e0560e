/*
 * What lies under a stream: how its bytes come and go.
 *
 *   socket_transport.c      TCP, and other sockets
 *   file_transport.c        pipes and terminals, and files on the blocking pool
 *   simulated_transport.c   short transfers and resets, over any of those
 *   layer.c                 a protocol such as TLS, over a socket
 */
#ifndef BELAY_IO_STREAM_TRANSPORT_H
#define BELAY_IO_STREAM_TRANSPORT_H

#include "io/stream/closer.h"
#include "sched/simulation/simulation.h"

#include <belay/stream.h>

struct belay__pull_request {
    belay_stream *stream;
    void *buffer;
    size_t size;
};

/* What is left of a message: `size` bytes from `data` or a file, and then `count` more pieces. */
struct belay__message {
    belay_stream *stream;
    const char *data;
    uint64_t size;
    const struct iovec *pieces;
    size_t count;
    off_t offset;
    int file; /* -1 unless it is sending one */
};

struct belay__transport {
    /*
     * The direct calls, as belay__descriptor_call() makes them. Each returns a count of bytes, or
     * an error such as -EAGAIN. A pull returns 0 at the end, and may run beside a push.
     */
    int (*pull)(int fd, void *request); /* a belay__pull_request */
    int (*push)(int fd, void *message); /* a belay__message */

    /* Called unlocked. `shutdown` may be NULL; it precedes the kernel's, and may add output. */
    int (*shutdown)(belay_stream *stream);
    void (*close)(struct belay__closing closing);

    /* The rest are called locked. This one is as belay__descriptor_poll() for the readers. */
    int (*await_input)(belay_stream *stream);

    /* Starts `stream->send` and returns BELAY_STILL_WAITING; 0 for a direct call; or an error. */
    int (*start_send)(belay_stream *stream, struct belay__message *message);

    /* Hastens the end of that send. Returns true if it had not begun, and now never will. */
    bool (*withdraw_send)(belay_stream *stream);

    const struct belay__transport *lower; /* NULL unless it is a layer */

    bool blocks;            /* it takes no direct calls, and has no peer to hang up */
    bool needs_nonblocking; /* its calls have no MSG_DONTWAIT */
    bool acknowledges;      /* it is TCP: a close waits for the peer, or can reset it */
    bool driver_receives;   /* where the driver has receives, `await_input` uses them */
    bool short_pull_drains; /* after a short pull, the next would block */
    bool hides_room;        /* it takes bytes long before a poll says so */
};

extern const struct belay__transport belay__tcp_transport, belay__socket_transport,
    belay__pipe_transport, belay__file_transport, belay__simulated_transport;

/* Returns the one that deals with the kernel. */
static inline const struct belay__transport *
belay__transport_base(const struct belay__transport *transport)
{
    return transport->lower ?: transport;
}

/* Returns the one for direct calls. It is chosen each time, since streams outlive simulations. */
static inline const struct belay__transport *
belay__transport_direct(const struct belay__transport *transport)
{
    return BELAY__UNLIKELY(belay__simulation_here()) && !transport->lower
               ? &belay__simulated_transport
               : transport;
}

enum { BELAY__GATHERED_PIECES = 256 }; /* enough for most messages */

/* Fills `pieces` with up to a turn's worth of a message in memory. Returns how many it used. */
size_t belay__gather(const struct belay__message *message,
                     struct iovec pieces[static BELAY__GATHERED_PIECES]);

/* The push of a message that is in a file. */
int belay__send_file(int fd, const struct belay__message *message);

#endif
