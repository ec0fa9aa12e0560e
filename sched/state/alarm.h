/*
 * The timers of scopes and waits. ready/timers.c arms them, and scope/expiry.c fires them.
 */
#ifndef BELAY_SCHED_STATE_ALARM_H
#define BELAY_SCHED_STATE_ALARM_H

#include <belay/scope.h>

#include "sched/base/atomics.h"
#include "timer/wheel.h"

struct belay__worker;

/* The tag of a timer. A sleep is a bare timer in its task. */
enum belay__timer_kind { BELAY__TIMER_SLEEP, BELAY__TIMER_ALARM };

/*
 * Under the lock of `worker`, which need not be the home of the task that armed it. It cancels the
 * scope `target` with `state`. With no state it wakes the task `target`, and moves along with it.
 */
struct belay__alarm {
    struct belay__timer timer;
    struct belay__worker *worker;
    void *target;
    uint64_t state;
    _Atomic int64_t due_ns; /* anyone may read it; BELAY_FOREVER if there is none */
};

static inline bool belay__alarm_is_armed(const struct belay__alarm *alarm)
{
    return alarm->timer.back;
}

/* For one that is in no wheel. */
static inline void belay__alarm_clear(struct belay__alarm *alarm)
{
    alarm->timer.back = NULL;
}

/* The times that anyone may set on a group or a handle. */
struct belay__scope_timers {
    struct belay__alarm deadline;
    struct belay__alarm delayed; /* a cancel */
    struct belay__alarm grace;
    belay_dropped *dropped; /* guarded as `grace` is */
};

#endif
