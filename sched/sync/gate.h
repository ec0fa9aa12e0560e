/*
 * A gate is one line with a lock of its own: all that a mutex, semaphore, event or condition is.
 */
#ifndef BELAY_SCHED_SYNC_GATE_H
#define BELAY_SCHED_SYNC_GATE_H

#include "sched/base/spin.h"
#include "sched/sync/line.h"

static inline void belay__gate_lock(belay__gate *gate)
{
    belay__spin_lock((belay__spinlock *)&gate->lock);
}

static inline void belay__gate_unlock(belay__gate *gate)
{
    belay__spin_unlock((belay__spinlock *)&gate->lock);
}

static inline int64_t belay__gate_balance(belay__gate *gate)
{
    belay__gate_lock(gate);
    int64_t balance = gate->line.balance;
    belay__gate_unlock(gate);
    return balance;
}

/* The start of a wait at a gate. Gives 0 with the task's wait, or what the operation gives. */
static inline int belay__gate_approach(belay_await *await, belay__gate *gate,
                                       const belay_wait_type *type, belay_wait **wait)
{
    belay_await_check_pointer(await, gate);
    if (belay_await_cancelled(await))
        return BELAY_CANCELLED;
    *wait = belay_wait_begin(await, type, gate);
    return *wait ? 0 : -ENOMEM;
}

#endif
