/*
 * How a thread that watches the workers goes to sleep while they are all idle.
 */
#ifndef BELAY_SCHED_RUNTIME_QUIET_H
#define BELAY_SCHED_RUNTIME_QUIET_H

#include "sched/ready/unpark.h"

/* Returns whether no worker has been busy since the last call with these `awakenings`. A hint. */
static inline bool belay__stayed_idle(belay_runtime *runtime, uint64_t *awakenings)
{
    uint64_t before = *awakenings;

    *awakenings = belay__idle_awakenings(belay__relaxed(runtime->idle_counts));
    for (unsigned i = 0; i < runtime->plan.workers; i++)
        if (belay__relaxed(runtime->workers[i]->mode) == BELAY__BUSY)
            return false;
    return *awakenings == before;
}

/*
 * Returns whether no worker is busy, and then leaves `asleep` set. It sets the flag before it
 * looks, so that a worker that becomes busy later sees it.
 */
static inline bool belay__sleep_if_idle(belay_runtime *runtime, atomic_bool *asleep)
{
    /* Pairs with belay__watchdog_count_request(), and through the locks with become_busy(). */
    atomic_store(asleep, true);
    for (unsigned i = 0; i < runtime->plan.workers; i++) {
        belay__worker_lock(runtime->workers[i]);
        bool busy = belay__relaxed(runtime->workers[i]->mode) == BELAY__BUSY;
        belay__worker_unlock(runtime->workers[i]);
        if (busy) {
            belay__relaxed_set(*asleep, false);
            return false;
        }
    }
    return true;
}

#endif
