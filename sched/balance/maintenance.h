/*
 * The tick: a busy worker's regular look at the clock, its timers, its driver and its neighbours.
 *
 * Reading the clock costs more than a short turn, so ticks are paid for in *budget*. Each turn, and
 * each await that does not suspend, burns one unit, and each tick buys as many units as should last
 * about ten microseconds at the pace just measured.
 */
#ifndef BELAY_SCHED_BALANCE_MAINTENANCE_H
#define BELAY_SCHED_BALANCE_MAINTENANCE_H

#include "sched/state/worker.h"

/*
 * `task`, which may be NULL, is the one that ran last and is not yet put away; `wants_more` says
 * that it will be ready again at once. Gives the time. No lock may be held.
 */
int64_t belay__maintain(struct belay__worker *worker, struct belay__tcb *task, bool wants_more);

/* Brings the next tick forward to the next unit of budget. */
static inline void belay__maintain_soon(struct belay__worker *worker)
{
    worker->tick.stride -= worker->await.belay__budget - 1;
    worker->await.belay__budget = 1;
}

/* Renews the stats's allowance of readings. For a timeline, it has each turn end in a tick. */
static inline void belay__maintain_stats(struct belay__worker *worker, int64_t now_ns)
{
    if (now_ns - worker->stats.renewed_ns >= BELAY__READINGS_EVERY_NS) {
        worker->stats.renewed_ns = now_ns;
        worker->stats.readings_left = BELAY__READINGS;
    }
    worker->stats.slice_ns = now_ns;
    worker->stats.timeline = belay__relaxed(worker->runtime->tracing) & BELAY_TRACE_TIMELINE;
    if (BELAY__UNLIKELY(worker->stats.timeline))
        belay__maintain_soon(worker);
}

/* Starts the measuring afresh, after the worker has been idle. */
static inline void belay__restart_maintenance(struct belay__worker *worker, int64_t now_ns)
{
    worker->await.belay__budget = worker->tick.stride;
    worker->tick.unparking_ns = 0;
    belay__relaxed_set(worker->maintained_ns, now_ns);
    belay__maintain_stats(worker, now_ns);
}

/* Fires the worker's timers if any are due. */
static inline void belay__fire_due_timers(struct belay__worker *worker, int64_t now_ns)
{
    if (now_ns >= belay__relaxed(worker->timers_due_ns))
        belay__timers_fire(worker, now_ns);
}

/* Only the timers, for a task that polls for its cancel and never reaches a tick. */
void belay__poll_deadlines(struct belay__worker *worker);

#endif
