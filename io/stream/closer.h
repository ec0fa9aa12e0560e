/*
 * Closing a connection without losing what was written to it.
 *
 * The kernel throws away its send buffer if a socket is closed with input unread, if input comes
 * after the close, or if the close is to be a reset. So a socket whose peer has not acknowledged
 * everything stays open, and *lingers* on its runtime's closer thread. That discards the input, and
 * closes or resets when the peer has it all. Whatever it gives up on goes to the error hook.
 *
 * It is a thread, and no task, since a close may come from any thread, from a driver's completion,
 * or during a shutdown. It checks by the clock, since no event tells of an acknowledgement.
 */
#ifndef BELAY_IO_STREAM_CLOSER_H
#define BELAY_IO_STREAM_CLOSER_H

#include "io/stream/chunks.h"

#include <belay/runtime.h>
#include <belay/stream.h>

struct belay__closing {
    int fd;
    belay_runtime *runtime;      /* a reference to the one that wrote to it, or NULL if none did */
    belay_stream *stream;        /* a reference if it was cut, and the program may yet abort it */
    struct belay__chunks output; /* still to be sent */
    size_t end_mark;     /* the last bytes of that, which a peer that has left does not miss */
    size_t unread;       /* bytes that were read ahead */
    bool acknowledges;   /* it is TCP; otherwise only `output` is waited for */
    unsigned expendable; /* how many of the last bytes need not arrive: those of a cut message */
    bool reset;          /* the peer is to see an error, not a clean end */
    bool at_once;        /* the program has aborted it, and so given up what it wrote */
    bool shut_down;      /* the end has been sent, or is to follow `output` */
    bool input_ended;    /* cleanly or not */
    bool has_failed;     /* and the stream knows, so its operations give the error */
    bool adopted;        /* a duplicate may go on writing */
    bool may_discard;    /* it is TCP, and no duplicate is reading */
};

/* Takes over the descriptor, output and references. Any thread, with no lock held. Never waits. */
void belay__close_connection(struct belay__closing closing);

/* Drops up to `size` of the bytes that have come. Returns whether there were any. */
bool belay__discard_input(int fd, size_t size);

/* Sets whether closing the socket, as an exit does, resets it. Returns whether it did before. */
bool belay__set_reset_on_close(int fd, bool reset);

#endif
