/*
 * Finishing the requests of a worker that does not enter the kernel.
 *
 * Only the thread that submitted a request can complete it, even once it is cancelled. A thread
 * that computes does so at its next interrupt, so a rescuer first sends one. If that does not help,
 * the thread is waiting for a disk or a CPU. The rescuer then *sweeps* the table with poll(), and
 * *disowns* each request that is ready or cancelled: it makes up the last completion, so that the
 * operation starts anew elsewhere. The kernel's own comes later, and finds no slot.
 *
 * A disowned receive must take no bytes, so the pool is revoked first, and whatever was received
 * before that is delivered. The kernel holds the ring's lock from taking a buffer to posting the
 * completion, and revoking waits for that lock.
 */
#include "io/driver/uring.h"
#include "sched/base/checks.h"

#include <linux/membarrier.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    INTERRUPT_NS = 200000, /* ample for a running thread to answer */
    SLICE_SLOTS = 1024,
    SLICE_POLLS = 64,
    /* Between sweeps, for each request: a few times what it costs to poll. */
    REST_NS = 500,
};

struct slice {
    int count;
    struct pollfd polls[SLICE_POLLS];
    struct belay__slot *slots[SLICE_POLLS]; /* the delivery lock keeps them in use */
    bool cancelled[SLICE_POLLS];
};

static bool overflows(const struct belay__uring *uring)
{
    return belay__uring_flags(uring) & IORING_SQ_CQ_OVERFLOW;
}

static bool is_drained(const struct belay__uring *uring)
{
    /* In this order, since entries move from the overflow to the queue. */
    bool overflowed = overflows(uring);

    return io_uring_smp_load_acquire(uring->ring.cq.ktail) ==
               IO_URING_READ_ONCE(*uring->ring.cq.khead) &&
           !overflowed;
}

/* Fills the slice with the next requests that wait. Returns the index at which it stopped. */
static uint32_t gather(struct belay__uring *uring, struct slice *slice)
{
    struct belay__table *table = &uring->io.table;
    uint32_t index = uring->stall.swept;

    belay__spin_lock(&uring->io.table_lock);
    uint32_t end = MIN(index + SLICE_SLOTS, belay__table_end(table));
    for (slice->count = 0; index < end && slice->count < SLICE_POLLS; index++) {
        struct belay__slot *slot = belay__table_at(table, index);

        if (!slot || !slot->events)
            continue;
        slice->polls[slice->count] = (struct pollfd){.fd = slot->fd, .events = (short)slot->events};
        slice->cancelled[slice->count] = slot->cancelled;
        slice->slots[slice->count++] = slot;
    }
    if (index == belay__table_end(table))
        index = 0;
    belay__spin_unlock(&uring->io.table_lock);
    return index;
}

/* Returns whether the kernel can take no more bytes, and all that it took have been delivered. */
static bool stop_receives(struct belay__uring *uring)
{
    if (!uring->pool.revoked) {
        belay__buffers_revoke(&uring->pool, &uring->ring);
        uring->stall.overflowed = overflows(uring);
        uring->stall.revoked_tail = io_uring_smp_load_acquire(uring->ring.cq.ktail);
    }
    return uring->pool.revoked && is_drained(uring);
}

static void disown(struct belay__uring *uring, struct belay__slot *slot)
{
    belay__spin_lock(&uring->io.table_lock);
    struct belay__operation *operation = slot->operation;

    belay__uring_queue_cancel(uring, slot->tag);
    belay__table_remove(&uring->io.table, slot);
    belay__spin_unlock(&uring->io.table_lock);
    operation->complete(operation, (struct belay__completion){.result = -ECANCELED, .last = true});
}

/* One slice. Returns whether the sweep goes on. */
static bool sweep(struct belay__uring *uring)
{
    struct slice slice;
    uint32_t next = gather(uring, &slice);
    int disowned = 0;

    if (slice.count)
        poll(slice.polls, (nfds_t)slice.count, 0);
    for (int i = 0; i < slice.count; i++) {
        if (!slice.polls[i].revents && !slice.cancelled[i])
            continue;
        if (disowned++ == BELAY__ENDING_BATCH || !stop_receives(uring)) {
            uring->stall.swept = belay__slot_link(slice.slots[i]) - 1;
            return uring->pool.revoked;
        }
        disown(uring, slice.slots[i]);
    }
    uring->stall.swept = next;
    return next;
}

static void set_suspected(struct belay__uring *uring, bool suspected)
{
    atomic_store_explicit(&uring->stall.suspected, suspected, memory_order_relaxed);
}

bool belay__uring_relieve(struct belay__uring *uring, int64_t now_ns)
{
    struct belay__stall *stall = &uring->stall;

    if (!BELAY__RULE(relieve_ring))
        return false;
    /* A rescuer's own requests clear that flag too, so a sweep goes on until the worker is back. */
    if (!(belay__uring_flags(uring) & IORING_SQ_TASKRUN) && stall->phase != BELAY__SWEEPING) {
        stall->phase = BELAY__NOT_STALLED;
        return false;
    }
    if (stall->phase == BELAY__NOT_STALLED) {
        /* It interrupts each running thread of the process. If it is refused, the sweep will do. */
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
        set_suspected(uring, true);
        stall->phase = BELAY__INTERRUPTED;
        stall->sweep_ns = now_ns + INTERRUPT_NS;
        stall->swept = 0;
    }
    if (now_ns < stall->sweep_ns)
        return stall->phase == BELAY__INTERRUPTED;

    stall->phase = BELAY__SWEEPING;
    if (sweep(uring))
        return true;
    stall->sweep_ns = now_ns + (int64_t)belay__io_in_flight(&uring->io.driver) * REST_NS;
    return false;
}

static bool has_every_buffer(const struct belay__uring *uring)
{
    if (uring->stall.overflowed)
        return is_drained(uring);
    return (int)(IO_URING_READ_ONCE(*uring->ring.cq.khead) - uring->stall.revoked_tail) >= 0;
}

void belay__uring_recover(struct belay__uring *uring)
{
    uring->stall.phase = BELAY__NOT_STALLED;
    if (uring->pool.revoked && has_every_buffer(uring)) {
        uring->pool.stale_receives = belay__io_in_flight(&uring->io.driver);
        belay__buffers_restore(&uring->pool, &uring->ring);
    }
    set_suspected(uring, uring->pool.revoked);
}
