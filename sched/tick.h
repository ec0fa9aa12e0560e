/*
 * The tick: a busy worker's regular look at the clock, its timers, its driver and its neighbours.
 *
 * Reading the clock costs more than a short turn, so ticks are paid for in *fuel*. Each turn, and
 * each await that does not suspend, burns one unit, and each tick buys as many units as should last
 * about ten microseconds at the pace just measured.
 */
#ifndef BELAY_SCHED_TICK_H
#define BELAY_SCHED_TICK_H

#include "sched/worker.h"

/*
 * `task`, which may be NULL, is the one that ran last and is not yet put away; `wants_more` says
 * that it will be ready again at once. Gives the time. No lock may be held.
 */
int64_t belay__tick(struct belay__worker *worker, struct belay__task *task, bool wants_more);

/* Brings the next tick forward to the next unit of fuel. */
static inline void belay__tick_soon(struct belay__worker *worker)
{
    worker->tick.stride -= worker->await.belay__fuel - 1;
    worker->await.belay__fuel = 1;
}

/* Renews the tally's allowance of readings. For a timeline, it has each turn end in a tick. */
static inline void belay__tick_tally(struct belay__worker *worker, int64_t now_ns)
{
    if (now_ns - worker->tally.renewed_ns >= BELAY__READINGS_EVERY_NS) {
        worker->tally.renewed_ns = now_ns;
        worker->tally.readings_left = BELAY__READINGS;
    }
    worker->tally.slice_ns = now_ns;
    worker->tally.timeline = belay__hint(worker->runtime->tracing) & BELAY_TRACE_TIMELINE;
    if (BELAY__UNLIKELY(worker->tally.timeline))
        belay__tick_soon(worker);
}

/* Starts the measuring afresh, after the worker has been idle. */
static inline void belay__tick_restart(struct belay__worker *worker, int64_t now_ns)
{
    worker->await.belay__fuel = worker->tick.stride;
    worker->tick.rousing_ns = 0;
    belay__hint_set(worker->tended_ns, now_ns);
    belay__tick_tally(worker, now_ns);
}

/* Fires the worker's timers if any are due. */
static inline void belay__tick_timers(struct belay__worker *worker, int64_t now_ns)
{
    if (now_ns >= belay__hint(worker->timers_due_ns))
        belay__timers_fire(worker, now_ns);
}

/* Only the timers, for a task that polls for its cancel and never reaches a tick. */
void belay__tick_deadlines(struct belay__worker *worker);

#endif
