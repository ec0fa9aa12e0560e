/*
 * Maintenance: a busy worker's regular look at the clock, its timers, its driver and other workers.
 *
 * Reading the clock costs more than a short turn, so the worker counts instead. Each turn, and each
 * await that does not suspend, spends one unit of its *budget*. Each round of maintenance grants as
 * many units as should last about ten microseconds at the pace just measured. Others can end
 * the budget early: see ready/budget.h.
 */
#ifndef BELAY_SCHED_BALANCE_MAINTENANCE_H
#define BELAY_SCHED_BALANCE_MAINTENANCE_H

#include "sched/ready/budget.h"
#include "sched/scope/cancel.h"
#include "sched/state/worker.h"

/*
 * One round. `task`, which may be NULL, is the one that ran last and is not yet put away;
 * `wants_more` says that it will be ready again at once. Returns the time. No lock may be held.
 */
int64_t belay__maintain(struct belay__worker *worker, struct belay__tcb *task, bool wants_more);

/*
 * Once the budget has run out. Returns false if only urgent work has ended it, which needs no look
 * at the clock: the rest of the budget then stands. The caller must look for such work next.
 */
bool belay__maintenance_is_due(struct belay__worker *worker);

/* Cuts what is left of the budget to one unit. */
static inline void belay__maintain_soon(struct belay__worker *worker)
{
    worker->maintenance.budget -= worker->await.belay__budget - 1;
    worker->await.belay__budget = 1;
}

/* Call it on becoming busy, after the lock: see belay__sleep_if_idle(). */
static inline void belay__maintain_soon_if_unwatched(struct belay__worker *worker)
{
    if (BELAY__UNLIKELY(belay__relaxed(worker->runtime->standby.asleep)) &&
        BELAY__RULE(unwatched_budget))
        belay__maintain_soon(worker);
}

/* Starts the measuring afresh, after the worker has been idle. */
void belay__restart_maintenance(struct belay__worker *worker, int64_t now_ns);

static inline void belay__fire_due_timers(struct belay__worker *worker, int64_t now_ns)
{
    if (now_ns >= belay__relaxed(worker->timers_due_ns))
        belay__timers_fire(worker, now_ns);
}

/* Only the timers, for a task that polls for its cancel and so never spends its budget. */
void belay__poll_deadlines(struct belay__worker *worker);

#endif
