/*
 * The pool of buffers that a ring's receives fill. The driver's delivery lock guards it.
 *
 * Each buffer goes back as soon as its completion has been delivered, so no stream ever holds one.
 * The kernel takes them in rotation, so few are issued at first, and one more each time that a
 * receive finds none.
 *
 * Once a burst is over, the extra ones are *recalled*. The kernel may write to a buffer at any
 * moment until it hands that buffer over in a completion, and has no call that gives one back. So
 * the driver makes small reads until each has come round, and then their pages are dropped.
 *
 * The pool can also be *revoked*, and later restored as a new group. A receive that began before
 * the restoration can then take no bytes: it fails for lack of a buffer.
 */
#ifndef BELAY_IO_DRIVER_BUFFERS_H
#define BELAY_IO_DRIVER_BUFFERS_H

#include <belay/base.h>

#include <liburing.h>
#include <stdatomic.h>

enum { BELAY__FIRST_BUFFERS = 32 }; /* these are never recalled */

struct belay__buffers {
    struct io_uring_buf_ring *ring; /* the start of one mapping, which the buffers share */
    size_t mapping_bytes;
    char *buffers;
    size_t stride;
    unsigned buffer_bytes;
    unsigned count;
    unsigned issued;        /* how many are in use; the rest take no memory */
    _Atomic uint16_t group; /* any thread may read it; an old one costs a receive its buffer */
    bool revoked;
    size_t stale_receives; /* at most so many still ask for a group that was revoked */

    bool in_demand;      /* since belay__buffers_review() last looked */
    int64_t recall_ns;   /* when to recall, if there is no more demand */
    unsigned awaited;    /* how many the recall still lacks, or 0 if there is none */
    unsigned reads_left; /* that the recall may ask for */
};

/* These two return 0 or a negative errno value. A failed registration may be tried with fewer. */
int belay__buffers_map(struct belay__buffers *pool, unsigned count, unsigned buffer_bytes);
int belay__buffers_register(struct belay__buffers *pool, struct io_uring *ring, unsigned count);

/* These two may fail, which `revoked` shows. A restoration needs every buffer to have come back. */
void belay__buffers_revoke(struct belay__buffers *pool, struct io_uring *ring);
void belay__buffers_restore(struct belay__buffers *pool, struct io_uring *ring);

/* Also takes a zeroed pool. */
void belay__buffers_unmap(struct belay__buffers *pool);

/* For a receive that found no buffer. */
void belay__buffers_grow(struct belay__buffers *pool);

/* A receive has found no buffer. The pool grows, unless a revocation may be the reason. */
void belay__buffers_note_shortage(struct belay__buffers *pool);

/*
 * For a worker with nothing to do. Returns how long it may sleep, or 0 if it is to make a read that
 * takes a buffer.
 */
int64_t belay__buffers_review(struct belay__buffers *pool);

/* Keeps a buffer that the recall was waiting for. */
void belay__buffers_withdraw(struct belay__buffers *pool);

static inline uint16_t belay__buffers_group(const struct belay__buffers *pool)
{
    return atomic_load_explicit(&pool->group, memory_order_relaxed);
}

static inline char *belay__buffers_at(const struct belay__buffers *pool, unsigned id)
{
    return pool->buffers + id * pool->stride;
}

static inline void belay__buffers_give(struct belay__buffers *pool, unsigned id)
{
    if (BELAY__UNLIKELY(pool->awaited) && id >= BELAY__FIRST_BUFFERS) {
        belay__buffers_withdraw(pool);
        return;
    }
    io_uring_buf_ring_add(pool->ring, belay__buffers_at(pool, id), pool->buffer_bytes,
                          (unsigned short)id, io_uring_buf_ring_mask(pool->count), 0);
    io_uring_buf_ring_advance(pool->ring, 1);
}

#endif
