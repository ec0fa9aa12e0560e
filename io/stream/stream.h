/*
 * The inside of a stream. Its descriptor's lock guards all of it.
 */
#ifndef BELAY_IO_STREAM_STREAM_H
#define BELAY_IO_STREAM_STREAM_H

#include "io/fd/address.h"
#include "io/fd/descriptor.h"
#include "io/stream/transport.h"

#include <sys/param.h>

/* The most that one turn moves before it lets the worker's other tasks, and cancels, run. */
enum { BELAY__TURN_BYTES = 256 * 1024 };

struct belay_stream {
    struct belay__descriptor descriptor;
    const struct belay__transport *transport; /* it changes only while no call is being made */

    struct belay__chunks input;
    struct belay__operation receive;
    unsigned wanted; /* what the input buffer must be allowed to hold for the latest reader */
    int input_error; /* what the end of the input gives: 0 if it was clean */

    struct belay__chunks output; /* the first writer may also use it unlocked */
    struct belay__operation send;
    int send_result;        /* of the latest `send` */
    int output_error;       /* what writes give from now on, or 0 */
    unsigned unsent;        /* counts the writes that were cancelled before their first byte */
    unsigned partial;       /* bytes sent of a message that is not whole yet; it saturates */
    belay_runtime *runtime; /* a reference to the one whose closer it may need, or NULL */

    /* Packed together, since a server has a stream for each idle client. */
    bool sending : 1;      /* the kernel has a send, whose result has not come */
    bool input_ended : 1;  /* nothing more will enter the input buffer */
    bool end_in_doubt : 1; /* the kernel showed a clean end while `sending` */
    bool cut : 1;          /* a clean end now would hide a missing or torn message */
    bool aborted : 1;      /* by the program */
    bool exit_resets : 1;  /* see belay__stream_guard_exit() */
    bool multishot : 1;    /* the latest receive lasts until it is cancelled */
    bool shut_down : 1;
    bool adopted : 1;
    bool has_read : 1;
    bool may_block : 1;     /* its flags are still as we found them */
    bool unblocked : 1;     /* see belay__nonblocking_begin() */
    uint8_t small_receives; /* in a row, each with a reader waiting for it */
};

static inline belay_stream *belay__stream_of(struct belay__descriptor *descriptor)
{
    return BELAY_CONTAINER_OF(descriptor, belay_stream, descriptor);
}

/* Returns NULL if memory has run out. `fd` is non-blocking, or -1 until the caller sets it. */
belay_stream *belay__stream_new(int fd, const struct belay__transport *transport);

static inline const struct belay__transport *belay__transport_for(int family)
{
    return belay__family_is_internet(family) ? &belay__tcp_transport : &belay__socket_transport;
}

/* The lock is held for the rest. */

/* Ends a stream whose message cannot be finished. Earlier ones still arrive before the reset. */
void belay__stream_cut(belay_stream *stream);

/* An exit closes sockets cleanly, so while a message is missing or torn the kernel must know. */
void belay__stream_guard_exit(belay_stream *stream);

/* Before a call that has no MSG_DONTWAIT. Returns 0 or an error. */
int belay__stream_unblock(belay_stream *stream);

static inline bool belay__stream_has_hung_up(const belay_stream *stream)
{
    return belay__descriptor_is_ready(&stream->descriptor, BELAY__HANGUP_WAITERS);
}

/* The `await_input` of a transport that only pulls. */
int belay__stream_poll_input(belay_stream *stream);

/* Adds the result of a receive or a pull to the input. */
void belay__stream_take_in(belay_stream *stream, const void *data, int result);

/* For the first writer, or when there is none. Returns 0 once the output buffer is empty. */
int belay__stream_flush(struct belay__descriptor *descriptor);

/* A send has ended, with the connection's `error` if that is not 0. */
void belay__stream_end_send(belay_stream *stream, int error);

/* The `complete` function of `send`. It takes the lock. */
void belay__stream_sent(struct belay__operation *send, struct belay__completion completion);

#endif
