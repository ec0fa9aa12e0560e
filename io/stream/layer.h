/*
 * A protocol, such as TLS, that is put between a socket and its stream's readers and writers.
 */
#ifndef BELAY_IO_STREAM_LAYER_H
#define BELAY_IO_STREAM_LAYER_H

#include "io/stream/stream.h"

enum { BELAY__LAYER_BYTES = 16 * 1024 }; /* the most that one `encode` is given */

/* No function may wait. `decode` can run beside `encode` or `end`, on another thread. */
struct belay__layer {
    /* As a transport's pull. It returns -EAGAIN only once belay__layer_pull() has. */
    int (*decode)(struct belay__layer *layer, void *buffer, size_t size);
    /* Takes all of `data`, by belay__layer_push(), or none. Returns 0 or an error. */
    int (*encode)(struct belay__layer *layer, const void *data, size_t size);
    /* Likewise pushes what marks a clean end: at a shutdown, or a close with no message cut. */
    int (*end)(struct belay__layer *layer);
    void (*free)(struct belay__layer *layer);

    /* The rest are layer.c's. */
    struct belay__transport transport;
    belay_stream *stream;
    struct belay__chunks unread; /* what came before the layer did; the first reader's */
    bool ended;                  /* the first writer's */
};

/*
 * Operation: puts the layer on the stream, which frees it at the close. Unread input goes through
 * it too. Gives 0, or leaves it with the caller: -EPROTOTYPE unless the stream is a plain socket,
 * or -EBUSY while a task is writing.
 */
belay_op belay__layer_add_op(belay_await *await, belay_stream *stream,
                             struct belay__layer *layer) BELAY_MUST_USE;

/* For `decode`: the pull of the transport below. */
int belay__layer_pull(struct belay__layer *layer, void *buffer, size_t size);

/* For `encode` and `end`: adds to the stream's output buffer. Returns 0 or -ENOMEM. */
int belay__layer_push(struct belay__layer *layer, const void *data, size_t size);

/* For a closing stream, locked and unused. Returns how many bytes of output `end` added. */
size_t belay__layer_remove(belay_stream *stream);

#endif
