/*
 * The inside of a stream. Its descriptor's lock guards all of it.
 */
#ifndef BELAY_IO_STREAM_STREAM_H
#define BELAY_IO_STREAM_STREAM_H

#include "io/fd/descriptor.h"
#include "io/stream/chunks.h"

#include <belay/runtime.h>
#include <belay/stream.h>

enum belay__stream_kind {
    BELAY__STREAM_TCP,
    BELAY__STREAM_SOCKET, /* any other */
    BELAY__STREAM_PIPE,   /* or a terminal */
    BELAY__STREAM_FILE,
};

/* The most that one turn moves before it lets the worker's other tasks, and cancels, run. */
enum { BELAY__TURN_BYTES = 256 * 1024 };

struct belay_stream {
    struct belay__descriptor descriptor;

    struct belay__chunks input;
    struct belay__operation receive;
    unsigned wanted; /* what the input buffer must be allowed to hold for the latest reader */
    int input_error; /* what the end of the input gives: 0 if it was clean */

    struct belay__operation send;
    int send_result;        /* of the latest `send` */
    int output_error;       /* what writes give from now on, or 0 */
    unsigned unsent;        /* counts the writes that were cancelled before their first byte */
    unsigned partial;       /* bytes sent of a message that is not whole yet; it saturates */
    belay_runtime *runtime; /* counted; the first to write to a TCP stream, or NULL */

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
    bool may_block : 1; /* its flags are still as we found them */
    bool unblocked : 1; /* see nonblocking.h */
    uint8_t
        small_receives; /* receives in a row that were small and that a reader was waiting for */
    uint8_t kind;       /* enum belay__stream_kind; constant */
};

static inline bool belay__stream_is_socket(const belay_stream *stream)
{
    return stream->kind == BELAY__STREAM_TCP || stream->kind == BELAY__STREAM_SOCKET;
}

static inline belay_stream *belay__stream_of(struct belay__descriptor *descriptor)
{
    return BELAY_CONTAINER_OF(descriptor, belay_stream, descriptor);
}

/* NULL if memory has run out. `fd` is non-blocking, or else -1 until the caller sets it. */
belay_stream *belay__stream_new(int fd, enum belay__stream_kind kind);

static inline enum belay__stream_kind belay__stream_kind_of(int family)
{
    return family == AF_INET || family == AF_INET6 ? BELAY__STREAM_TCP : BELAY__STREAM_SOCKET;
}

/* The lock is held for the rest, but for the `complete` functions. */

/* Ends a stream whose message cannot be finished. Earlier ones still arrive before the reset. */
void belay__stream_cut(belay_stream *stream);

/* An exit closes sockets cleanly, so while a message is missing or torn the kernel must know. */
void belay__stream_guard_exit(belay_stream *stream);

/* Before a call that has no MSG_DONTWAIT. Returns 0 or an error. */
int belay__stream_unblock(belay_stream *stream);

/* For a file: each starts the operation, unlocking meanwhile. BELAY_STILL_WAITING, or -ENOMEM. */
int belay__offload_receive(belay_stream *stream);
int belay__offload_send(belay_stream *stream, int (*call)(int fd, void *context), void *context);

/* Returns true if the send had not begun, and now never will. */
bool belay__offload_withdraw_send(belay_stream *stream);

/* Needs no lock. */
void belay__offload_close(int fd);

/* A send has ended, with the connection's `error` if that is not 0. */
void belay__stream_end_send(belay_stream *stream, int error);

/* The `complete` functions of its two operations. */
void belay__stream_received(struct belay__operation *receive, struct belay__completion completion);
void belay__stream_sent(struct belay__operation *send, struct belay__completion completion);

#endif
