#include "sched/ready/timers.h"

#include <sys/param.h>

#include "sched/ready/unpark.h"

void belay__timers_init(struct belay__worker *worker, int64_t now_ns)
{
    unsigned tick_shift = (unsigned)__builtin_ctzll((uint64_t)worker->runtime->settings.tick_ns);

    belay__wheel_init(&worker->wheel, now_ns, tick_shift);
    belay__wheel_init(&worker->deadlines, now_ns, tick_shift);
    atomic_init(&worker->timers_due_ns, BELAY_FOREVER);
    atomic_init(&worker->deadlines_due_ns, BELAY_FOREVER);
}

int64_t belay__timers_review(struct belay__worker *worker)
{
    int64_t deadlines_ns = belay__wheel_next_ns(&worker->deadlines);
    int64_t sleeps_ns = belay__wheel_next_ns(&worker->wheel);
    int64_t due_ns = MIN(deadlines_ns, sleeps_ns);

    belay__assert_locked(worker);
    belay__relaxed_set(worker->deadlines_due_ns, deadlines_ns);
    belay__relaxed_set(worker->timers_due_ns, due_ns);
    return due_ns;
}

BELAY__INLINE void arm(struct belay__worker *worker, struct belay__wheel *wheel,
                       struct belay__timer *timer, int64_t due_ns, enum belay__timer_kind kind)
{
    belay__assert_locked(worker);
    belay__wheel_arm(wheel, timer, due_ns, kind);
    if (wheel == &worker->deadlines && due_ns < belay__relaxed(worker->deadlines_due_ns))
        belay__relaxed_set(worker->deadlines_due_ns, due_ns);

    /* Looking halfway there lets the wheel cascade in good time, without asking it on each arm. */
    int64_t look_ns = due_ns / 2 + belay__relaxed(worker->maintained_ns) / 2;
    if (due_ns < look_ns)
        look_ns = due_ns;
    if (look_ns < belay__relaxed(worker->timers_due_ns)) {
        belay__relaxed_set(worker->timers_due_ns, look_ns);
        belay__unpark(worker);
    }
}

void belay__timer_arm(struct belay__worker *worker, struct belay__timer *timer, int64_t due_ns,
                      enum belay__timer_kind kind)
{
    arm(worker, &worker->wheel, timer, due_ns, kind);
}

static struct belay__wheel *wheel_of(const struct belay__alarm *alarm)
{
    return alarm->state && BELAY__RULE(deadlines_first) ? &alarm->worker->deadlines
                                                        : &alarm->worker->wheel;
}

void belay__alarm_set_locked(struct belay__alarm *alarm, int64_t due_ns)
{
    assert(!alarm->worker || belay__lock_is_held(&alarm->worker->lock));
    if (belay__alarm_is_armed(alarm))
        belay__wheel_remove(wheel_of(alarm), &alarm->timer);
    belay__relaxed_set(alarm->due_ns, due_ns);
    belay__alarm_clear(alarm);
    if (due_ns != BELAY_FOREVER && alarm->worker)
        arm(alarm->worker, wheel_of(alarm), &alarm->timer, due_ns, BELAY__TIMER_ALARM);
}

static void lock_alarm(struct belay__alarm *alarm)
{
    if (alarm->worker)
        belay__worker_lock(alarm->worker);
}

static void unlock_alarm(struct belay__alarm *alarm)
{
    if (alarm->worker)
        belay__worker_unlock(alarm->worker);
}

BELAY__NOINLINE void belay__alarm_set(struct belay__alarm *alarm, int64_t due_ns)
{
    lock_alarm(alarm);
    belay__alarm_set_locked(alarm, due_ns);
    unlock_alarm(alarm);
}

void belay__scope_timers_init(struct belay__scope_timers *timers, struct belay__worker *worker,
                              struct belay__scope *scope)
{
    uint64_t state = belay__cancelled_state(BELAY_BY_DEADLINE, 0);

    belay__alarm_init(&timers->deadline, worker, scope, state);
    belay__alarm_init(&timers->delayed, worker, scope, state);
    belay__alarm_init(&timers->grace, worker, scope, state | BELAY__DROPPED);
    timers->dropped = NULL;
}

static void bind_alarm(struct belay__alarm *alarm, struct belay__worker *worker)
{
    lock_alarm(alarm);
    if (belay__alarm_is_armed(alarm))
        belay__wheel_remove(wheel_of(alarm), &alarm->timer);
    belay__alarm_clear(alarm);
    unlock_alarm(alarm);
    alarm->worker = worker;
    belay__alarm_set(alarm, belay__relaxed(alarm->due_ns));
}

void belay__scope_timers_bind(struct belay__scope_timers *timers, struct belay__worker *worker)
{
    bind_alarm(&timers->deadline, worker);
    bind_alarm(&timers->delayed, worker);
    bind_alarm(&timers->grace, worker);
}

static void bring_forward(struct belay__alarm *alarm, int64_t due_ns, uint64_t state)
{
    if (due_ns >= belay__relaxed(alarm->due_ns))
        return;
    alarm->state = state;
    belay__alarm_set_locked(alarm, due_ns);
}

void belay__scope_timers_schedule(struct belay__scope_timers *timers, uint64_t state,
                                  const belay_cancel_options *options)
{
    int64_t cancel_ns = belay_time_add(belay_now(), options->delay_ns > 0 ? options->delay_ns : 0);

    lock_alarm(&timers->grace);
    if (options->delay_ns > 0)
        bring_forward(&timers->delayed, cancel_ns, state);
    if (options->grace_ns > 0)
        bring_forward(&timers->grace, belay_time_add(cancel_ns, options->grace_ns),
                      state | BELAY__DROPPED);
    if (options->dropped)
        timers->dropped = options->dropped;
    unlock_alarm(&timers->grace);
}

BELAY__NOINLINE void belay__scope_timers_disarm(struct belay__scope_timers *timers)
{
    lock_alarm(&timers->grace);
    belay__alarm_set_locked(&timers->deadline, BELAY_FOREVER);
    belay__alarm_set_locked(&timers->delayed, BELAY_FOREVER);
    belay__alarm_set_locked(&timers->grace, BELAY_FOREVER);
    unlock_alarm(&timers->grace);
}
