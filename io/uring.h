/*
 * The state of the io_uring driver, shared by uring.c and uring_setup.c.
 */
#ifndef BELAY_IO_URING_H
#define BELAY_IO_URING_H

#include "io/doorbell.h"
#include "io/table.h"
#include "sched/spin.h"

#include <liburing.h>

/*
 * The buffers that receives fill. Each goes back as soon as its completion has been delivered, so
 * no stream ever holds one. The kernel takes them in rotation, so few are issued at first, and one
 * more each time that a receive finds none.
 */
struct belay__buffers {
    struct io_uring_buf_ring *ring; /* the start of one mapping, which the buffers share */
    size_t mapping_bytes;
    char *buffers;
    size_t stride;
    unsigned buffer_bytes;
    unsigned count;
    unsigned issued; /* how many are in use; the rest have never been touched */
};

enum { BELAY__BUFFERS_GROUP = 0 };

struct belay__uring {
    struct belay__io io;
    struct io_uring ring;
    unsigned sleep_flags; /* for io_uring_enter() */
    int64_t due_since_ns; /* when the kernel was first seen to have work, or 0; its worker only */

    belay__spinlock table_lock; /* also guards the tail of the submission queue */
    struct belay__table table;
    atomic_bool owes_cancels; /* some found no room; set and cleared under the table lock */

    belay__spinlock delivery_lock; /* guards the head of the completion queue, and what follows */
    struct belay__buffers pool;
    bool doorbell_watched;

    struct belay__doorbell doorbell;
};

/* The `open` of the driver. */
int belay__uring_open(const belay_config *settings, const struct belay__plan *plan, unsigned worker,
                      struct belay__driver **driver, char *why, size_t why_size);

/* Nothing may be in flight. */
void belay__uring_free(struct belay__uring *uring);

static inline char *belay__buffers_at(const struct belay__buffers *pool, unsigned id)
{
    return pool->buffers + id * pool->stride;
}

static inline void belay__buffers_give(struct belay__buffers *pool, unsigned id)
{
    io_uring_buf_ring_add(pool->ring, belay__buffers_at(pool, id), pool->buffer_bytes,
                          (unsigned short)id, io_uring_buf_ring_mask(pool->count), 0);
    io_uring_buf_ring_advance(pool->ring, 1);
}

static inline void belay__buffers_grow(struct belay__buffers *pool)
{
    if (pool->issued < pool->count)
        belay__buffers_give(pool, pool->issued++);
}

#endif
