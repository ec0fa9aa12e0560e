#include "sched/ready/alarm.h"

#include "sched/balance/idle.h"
#include "sched/ready/wake.h"
#include "sched/scope/cancel.h"

/* Keeps a burst of timers from holding up a cancel, or the lock, for more than microseconds. */
enum { FIRINGS_PER_CALL = 128 };

void belay__timer_arm(struct belay__worker *worker, struct belay__timer *timer, int64_t due_ns,
                      enum belay__timer_kind kind)
{
    belay__wheel_arm(&worker->wheel, timer, due_ns, kind);

    /* Looking halfway there lets the wheel cascade in good time, without asking it on each arm. */
    int64_t look_ns = due_ns / 2 + belay__relaxed(worker->maintained_ns) / 2;
    if (due_ns < look_ns)
        look_ns = due_ns;
    if (look_ns < belay__relaxed(worker->timers_due_ns)) {
        belay__relaxed_set(worker->timers_due_ns, look_ns);
        belay__unpark(worker);
    }
}

void belay__alarm_set_locked(struct belay__alarm *alarm, int64_t due_ns)
{
    if (alarm->armed)
        belay__wheel_remove(&alarm->worker->wheel, &alarm->timer);
    belay__relaxed_set(alarm->due_ns, due_ns);
    alarm->armed = due_ns != BELAY_FOREVER && alarm->worker;
    if (alarm->armed)
        belay__timer_arm(alarm->worker, &alarm->timer, due_ns, BELAY__TIMER_ALARM);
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

void belay__scope_timers_init(struct belay__scope_timers *limits, struct belay__worker *worker,
                              struct belay__scope *scope)
{
    uint64_t state = belay__cancelled_state(BELAY_BY_DEADLINE, 0);

    belay__alarm_init(&limits->deadline, worker, scope, state);
    belay__alarm_init(&limits->delayed, worker, scope, state);
    belay__alarm_init(&limits->grace, worker, scope, state | BELAY__DROPPED);
    limits->dropped = NULL;
}

static void bind_alarm(struct belay__alarm *alarm, struct belay__worker *worker)
{
    lock_alarm(alarm);
    if (alarm->armed)
        belay__wheel_remove(&alarm->worker->wheel, &alarm->timer);
    alarm->armed = false;
    unlock_alarm(alarm);
    alarm->worker = worker;
    belay__alarm_set(alarm, belay__relaxed(alarm->due_ns));
}

void belay__scope_timers_bind(struct belay__scope_timers *limits, struct belay__worker *worker)
{
    bind_alarm(&limits->deadline, worker);
    bind_alarm(&limits->delayed, worker);
    bind_alarm(&limits->grace, worker);
}

static void bring_forward(struct belay__alarm *alarm, int64_t due_ns, uint64_t state)
{
    if (due_ns >= belay__relaxed(alarm->due_ns))
        return;
    alarm->state = state;
    belay__alarm_set_locked(alarm, due_ns);
}

void belay__scope_timers_schedule(struct belay__scope_timers *limits, uint64_t state,
                                  const belay_cancel_options *options)
{
    int64_t cancel_ns = belay_time_add(belay_now(), options->delay_ns > 0 ? options->delay_ns : 0);

    lock_alarm(&limits->grace);
    if (options->delay_ns > 0)
        bring_forward(&limits->delayed, cancel_ns, state);
    if (options->grace_ns > 0)
        bring_forward(&limits->grace, belay_time_add(cancel_ns, options->grace_ns),
                      state | BELAY__DROPPED);
    if (options->dropped)
        limits->dropped = options->dropped;
    unlock_alarm(&limits->grace);
}

BELAY__NOINLINE void belay__scope_timers_disarm(struct belay__scope_timers *limits)
{
    lock_alarm(&limits->grace);
    belay__alarm_set_locked(&limits->deadline, BELAY_FOREVER);
    belay__alarm_set_locked(&limits->delayed, BELAY_FOREVER);
    belay__alarm_set_locked(&limits->grace, BELAY_FOREVER);
    unlock_alarm(&limits->grace);
}

/* The claim is made under the lock, which whoever closes the scope takes to disarm the alarm. */
static void end_scope(struct belay__alarm *alarm, int64_t now_ns)
{
    struct belay__worker *worker = alarm->worker;
    struct belay__scope *scope = alarm->target;
    bool drops = alarm->state & BELAY__DROPPED;
    struct belay__origin origin = {.requested_ns = now_ns};

    if (drops)
        origin.dropped = BELAY_CONTAINER_OF(alarm, struct belay__scope_timers, grace)->dropped;
    enum belay__claim claim = belay__scope_claim(scope, alarm->state, &origin);
    if (claim == BELAY__CLAIMED) {
        belay__worker_unlock(worker);
        belay__cancel_claimed(scope);
        belay__worker_lock(worker);
    } else if (claim == BELAY__CLAIM_BUSY && drops) {
        belay__alarm_set_locked(alarm, now_ns + 1);
    }
}

static void fire(struct belay__worker *worker, struct belay__timer *timer, int64_t now_ns)
{
    if (belay__timer_tag(timer) == BELAY__TIMER_SLEEP) {
        struct belay__tcb *task = BELAY_CONTAINER_OF(timer, struct belay__tcb, timer);

        task->wake_ns = 0;
        belay__make_ready(worker, task);
        return;
    }
    struct belay__alarm *alarm = BELAY_CONTAINER_OF(timer, struct belay__alarm, timer);
    alarm->armed = false;
    if (alarm->state)
        end_scope(alarm, now_ns);
    else
        belay__wake_at_home(worker, alarm->target);
}

void belay__timers_fire(struct belay__worker *worker, int64_t now_ns)
{
    belay__worker_lock(worker);
    for (unsigned i = 0; i < FIRINGS_PER_CALL; i++) {
        struct belay__timer *timer = belay__wheel_expire(&worker->wheel, now_ns);
        if (!timer)
            break;
        fire(worker, timer, now_ns);
    }
    belay__relaxed_set(worker->timers_due_ns, belay__wheel_next_ns(&worker->wheel));
    belay__worker_unlock(worker);
}
