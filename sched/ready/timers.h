/*
 * Arming and disarming the timers in a worker's two wheels.
 *
 * The alarms that cancel a scope have a wheel to themselves, so that no number of sleeps, due or
 * cascading, can be ahead of one.
 */
#ifndef BELAY_SCHED_READY_TIMERS_H
#define BELAY_SCHED_READY_TIMERS_H

#include "sched/state/worker.h"

void belay__timers_init(struct belay__worker *worker, int64_t now_ns);

/* The caller holds the worker's lock for these four. */

static inline size_t belay__timers_armed(const struct belay__worker *worker)
{
    return worker->wheel.count + worker->deadlines.count;
}

/* Makes `deadlines_due_ns` and `timers_due_ns` exact, and returns the latter. */
int64_t belay__timers_review(struct belay__worker *worker);

/* Arms a timer that wakes a task. */
void belay__timer_arm(struct belay__worker *worker, struct belay__timer *timer, int64_t due_ns,
                      enum belay__timer_kind kind);

/*
 * Disarms the sleep of a cancelled task. A worker that is late fires deadlines first, so the sleep
 * may have been due before the cancel's cause, and then it counts as over.
 */
static inline void belay__sleep_interrupt(struct belay__worker *home, struct belay__tcb *task)
{
    uint64_t requested_tick = (uint64_t)task->scope->origin.requested_ns >> home->wheel.tick_shift;

    belay__wheel_remove(&home->wheel, &task->timer);
    if (belay__timer_due(&task->timer) <= requested_tick)
        task->wake_ns = 0;
}

static inline void belay__alarm_init(struct belay__alarm *alarm, struct belay__worker *worker,
                                     void *target, uint64_t state)
{
    alarm->worker = worker;
    alarm->target = target;
    alarm->state = state;
    atomic_init(&alarm->due_ns, BELAY_FOREVER);
    belay__alarm_clear(alarm);
}

/* Arms, moves or (with BELAY_FOREVER) disarms an alarm. The caller holds its worker's lock. */
void belay__alarm_set_locked(struct belay__alarm *alarm, int64_t due_ns);

/* The same, taking the lock. An alarm that has no worker yet only remembers the time. */
void belay__alarm_set(struct belay__alarm *alarm, int64_t due_ns);

static inline void belay__alarm_disarm(struct belay__alarm *alarm)
{
    belay__alarm_set(alarm, BELAY_FOREVER);
}

/* `worker` may be NULL until a bind. Timers that can be bound need a lock around all of these. */
void belay__scope_timers_init(struct belay__scope_timers *timers, struct belay__worker *worker,
                              struct belay__scope *scope);
void belay__scope_timers_bind(struct belay__scope_timers *timers, struct belay__worker *worker);

/* Sets the delay and the grace period of a cancel with `state`, unless earlier ones are set. */
void belay__scope_timers_schedule(struct belay__scope_timers *timers, uint64_t state,
                                  const belay_cancel_options *options);
void belay__scope_timers_disarm(struct belay__scope_timers *timers);

#endif
