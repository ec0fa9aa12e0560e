/*
 * What the timers in a worker's wheel do when they fire.
 */
#ifndef BELAY_SCHED_READY_ALARM_H
#define BELAY_SCHED_READY_ALARM_H

#include <stdatomic.h>

#include <belay/scope.h>

#include "timer/wheel.h"

struct belay__scope;
struct belay__worker;

/* The tag of a timer. A sleep is a bare timer in its task. */
enum belay__timer_kind { BELAY__TIMER_SLEEP, BELAY__TIMER_ALARM };

/*
 * Under the lock of `worker`, which need not be the home of the task that armed it. It gives
 * `state` to the scope `target`. With no state it wakes the task `target`, and changes worker along
 * with it.
 */
struct belay__alarm {
    struct belay__timer timer;
    struct belay__worker *worker;
    void *target;
    uint64_t state;
    _Atomic int64_t due_ns; /* anyone may read it; BELAY_FOREVER if there is none */
    bool armed;
};

/* The times that anyone may set on a group or a handle. */
struct belay__scope_timers {
    struct belay__alarm deadline;
    struct belay__alarm delayed; /* a cancel */
    struct belay__alarm grace;
    belay_dropped *dropped; /* like `grace` */
};

/* Arms a timer in the wheel of a worker whose lock the caller holds. */
void belay__timer_arm(struct belay__worker *worker, struct belay__timer *timer, int64_t due_ns,
                      enum belay__timer_kind kind);

/* Fires the due timers of any worker, up to a bound. No lock may be held. */
void belay__timers_fire(struct belay__worker *worker, int64_t now_ns);

static inline void belay__alarm_init(struct belay__alarm *alarm, struct belay__worker *worker,
                                     void *target, uint64_t state)
{
    alarm->worker = worker;
    alarm->target = target;
    alarm->state = state;
    atomic_init(&alarm->due_ns, BELAY_FOREVER);
    alarm->armed = false;
}

/* Arms, moves or (with BELAY_FOREVER) disarms an alarm. The caller holds its worker's lock. */
void belay__alarm_set_locked(struct belay__alarm *alarm, int64_t due_ns);

/* The same, taking the lock. An alarm that has no worker yet only remembers the time. */
void belay__alarm_set(struct belay__alarm *alarm, int64_t due_ns);

static inline void belay__alarm_disarm(struct belay__alarm *alarm)
{
    belay__alarm_set(alarm, BELAY_FOREVER);
}

/* `worker` may be NULL. Whoever sets or changes it by belay__scope_timers_bind() serialises all
 * calls. */
void belay__scope_timers_init(struct belay__scope_timers *limits, struct belay__worker *worker,
                              struct belay__scope *scope);
void belay__scope_timers_bind(struct belay__scope_timers *limits, struct belay__worker *worker);

/* Sets the delay and the grace period of a cancel with `state`, unless earlier ones are set. */
void belay__scope_timers_schedule(struct belay__scope_timers *limits, uint64_t state,
                                  const belay_cancel_options *options);
void belay__scope_timers_disarm(struct belay__scope_timers *limits);

#endif
