/* A bare io_uring for sockets: multishot receives into a ring of buffers, and batched sends. */
#ifndef BENCH_WORKLOADS_RING_H
#define BENCH_WORKLOADS_RING_H

#include <liburing.h>

enum { RING_BUFFERS = 4096, RING_BUFFER_BYTES = 512 };

/* Its functions die if they fail. */
struct ring {
    struct io_uring uring;
    struct io_uring_buf_ring *pool;
    char (*buffers)[RING_BUFFER_BYTES];
    /* Gets what has arrived; a `length` of 0 or less says that the connection has ended. */
    void (*on_data)(struct ring *ring, int fd, const char *data, int length);
    /* One number for each descriptor, which starts as 0, for on_data(). */
    unsigned *progress;
    size_t progress_count;
};

/* `on_data` is set, and the rest is zero. */
void ring_open(struct ring *ring);
void ring_close(struct ring *ring);

/* Receives from every connection that comes to the listener. */
void ring_accept(struct ring *ring, int listener);
void ring_receive(struct ring *ring, int fd);

/* `text` must be constant. A failure shows as the end of the connection. */
void ring_send(struct ring *ring, int fd, const char *text);

/* Submits, waits for `at_least` completions, and handles all that there are. */
void ring_turn(struct ring *ring, unsigned at_least);

#endif
