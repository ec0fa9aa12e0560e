/*
 * Ending a worker's budget early, from any thread. balance/maintenance.h explains the budget.
 *
 * The count is the worker's own, so that spending it takes no atomic instruction. Others raise the
 * *floor* that the count is compared with, and the worker lowers that again before it looks for the
 * reason. The floor is a hint: if one reason overwrites another, the budget only lasts longer.
 */
#ifndef BELAY_SCHED_READY_BUDGET_H
#define BELAY_SCHED_READY_BUDGET_H

#include "sched/state/worker.h"

/* All but the first are above any budget. */
enum belay__floor {
    BELAY__FLOOR_NONE,
    BELAY__FLOOR_URGENT = 1 << 20, /* the running task should give way */
    BELAY__FLOOR_OVERDUE, /* the same, after a round of maintenance: see runtime/standby.h */
};

BELAY__INLINE enum belay__floor belay__floor_of(const struct belay__worker *worker)
{
    return __atomic_load_n(&worker->await.belay__floor, __ATOMIC_RELAXED);
}

BELAY__INLINE void belay__floor_set(struct belay__worker *worker, enum belay__floor floor)
{
    __atomic_store_n(&worker->await.belay__floor, floor, __ATOMIC_RELAXED);
}

/*
 * The caller has queued urgent work. The lock orders this with the worker, which lowers the floor
 * before it takes the lock to look: either it sees the work then, or the floor stays up.
 */
static inline void belay__end_budget_for_urgent_work(struct belay__worker *worker)
{
    belay__assert_locked(worker);
    if (belay__floor_of(worker) == BELAY__FLOOR_NONE && BELAY__RULE(urgent_ends_budget))
        belay__floor_set(worker, BELAY__FLOOR_URGENT);
}

#endif
