/*
 * The state of the io_uring driver, shared by uring.c, uring_setup.c and uring_stall.c.
 */
#ifndef BELAY_IO_DRIVER_URING_H
#define BELAY_IO_DRIVER_URING_H

#include "io/driver/buffers.h"
#include "io/driver/driver.h"

/* Newer than the headers of liburing 2.3. Debian backports them, so go by the feature bit. */
#define BELAY__FEATURE_NO_IOWAIT (1U << 17)
#define BELAY__ENTER_NO_IOWAIT (1U << 7)

/* What rescuers know of a worker that does not finish its requests. Under the delivery lock. */
struct belay__stall {
    atomic_bool suspected; /* its worker also reads this unlocked, as a hint */
    enum { BELAY__NOT_STALLED, BELAY__INTERRUPTED, BELAY__SWEEPING } phase;
    int64_t sweep_ns;      /* when the next sweep is due */
    uint32_t swept;        /* how far through the table the present one is */
    unsigned revoked_tail; /* of the completion queue: no later entry has a buffer */
    bool overflowed;       /* since the pool was revoked, so that a later entry may have one */
};

/*
 * The table lock also guards the tail of the submission queue, and the delivery lock the head of
 * the completion queue. The timer is open only where the kernel lacks BELAY__FEATURE_NO_IOWAIT.
 */
struct belay__uring {
    struct belay__io io;
    struct io_uring ring;
    int64_t due_since_ns; /* when the kernel was first seen to have work, or 0; its worker only */
    atomic_bool deferred_cancels; /* some found no room; set and cleared under the table lock */
    uint32_t deferred_from;       /* no slot below this index has one; under the table lock */

    struct belay__buffers pool;     /* under the delivery lock, like the rest */
    struct belay__operation recall; /* a read that takes a buffer from the kernel */
    bool doorbell_polled;
    unsigned searched; /* how far the completion queue has been searched for urgent entries */
    struct belay__stall stall;
};

static inline unsigned belay__uring_flags(const struct belay__uring *uring)
{
    return IO_URING_READ_ONCE(*uring->ring.sq.kflags);
}

static inline bool belay__uring_has_completions(const struct belay__uring *uring)
{
    return IO_URING_READ_ONCE(*uring->ring.cq.ktail) != IO_URING_READ_ONCE(*uring->ring.cq.khead);
}

/* The table lock is held. A cancel that finds no room is queued later, if its slot is in use. */
void belay__uring_queue_cancel(struct belay__uring *uring, uint64_t tag);

/* For a rescuer: one slice of finishing the worker's requests. Returns whether to come back soon.
 */
bool belay__uring_relieve(struct belay__uring *uring, int64_t now_ns);

/* For the worker, if a stall is suspected. The delivery lock is held for both. */
void belay__uring_recover(struct belay__uring *uring);

/* The `open` of the driver. */
int belay__uring_open(const belay_config *settings, const struct belay__plan *plan, unsigned worker,
                      struct belay__driver **driver, char *why, size_t why_size);

/* Nothing may be in flight. */
void belay__uring_free(struct belay__uring *uring);

#endif
