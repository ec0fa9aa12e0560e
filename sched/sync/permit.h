/*
 * A permit is what a task has taken from a wait queue's count. The runtime gives it back if the
 * task ends with it. Mutexes, read-write locks and semaphores differ only in their requests.
 */
#ifndef BELAY_SCHED_SYNC_PERMIT_H
#define BELAY_SCHED_SYNC_PERMIT_H

#include "sched/ready/wait_queue.h"

/* More than any number of readers. Only a permit that takes this much can poison its lock. */
#define BELAY__EXCLUSIVE (INT64_C(1) << 61)

#define BELAY__REQUEST_EXCLUSIVE ((struct belay__request){.needs = 0, .takes = BELAY__EXCLUSIVE})

struct belay__permit_kind {
    belay_hold_type hold;
    belay_wait_type wait;
    bool is_lock; /* A task that waits for it while holding it would wait for itself. */
};

#define BELAY__PERMIT_KIND(name, lock)                                               \
    {                                                                                \
        .hold = {name, belay__permit_abandon}, .wait = {name, belay__permit_resume}, \
        .is_lock = (lock)                                                            \
    }

/* Only its task touches it. The hold's object is the belay__sync. */
struct belay__permit {
    belay_hold hold;
    const struct belay__permit_kind *kind;
    int64_t share;
};

void belay__permit_abandon(belay_hold *hold);
int belay__permit_resume(belay_wait *wait, bool cancelled);

belay_op belay__permit_acquire(belay_await *await, belay__sync *sync,
                               const struct belay__permit_kind *kind,
                               struct belay__request request);
int belay__permit_try_acquire(belay__sync *sync, const struct belay__permit_kind *kind,
                              struct belay__request request);

/* The hold of the running task's newest permit of `sync`, of any kind; or NULL. */
static inline belay_hold *belay__permit_find_hold(const belay__sync *sync)
{
    static const belay_hold_type any = {.abandon = belay__permit_abandon};

    return belay_hold_find(&any, sync);
}

/* Ends that hold, and returns its permit. Else reports a misuse of `call` and returns NULL. */
struct belay__permit *belay__permit_end(belay__sync *sync, const char *call);

/* The same, but it also gives the share back and frees the permit. Returns 0 or -EPERM. */
int belay__permit_release(belay__sync *sync, const char *call);

/* Frees a permit whose hold is not in force. */
void belay__permit_free(struct belay__permit *permit);

/* For a new owner: returns 0 or BELAY_POISONED. An exclusive owner is trusted to repair it. */
static inline int belay__check_poison(belay__sync *sync, int64_t share)
{
    if (BELAY__LIKELY(!sync->poisoned))
        return 0;
    if (share == BELAY__EXCLUSIVE)
        sync->poisoned = false;
    return BELAY_POISONED;
}

/* Puts a permit in force. That cannot fail in a task that has begun a wait. */
static inline int belay__permit_hold(struct belay__permit *permit, belay__sync *sync)
{
    return belay_hold_begin(&permit->hold, &permit->kind->hold, sync);
}

#endif
