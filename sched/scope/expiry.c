/*
 * What a timer does when it fires: it ends a sleep, wakes a wait or cancels a scope.
 */
#include <sys/param.h>

#include "sched/ready/timers.h"
#include "sched/ready/wake.h"
#include "sched/scope/cancel.h"
#include "sched/scope/walk.h"

/*
 * These keep a burst of timers from holding up a cancel, or the lock, for more than microseconds.
 * A step is one timer moved or fired, which is about one cache miss.
 */
enum {
    STEPS_PER_CALL = 96,
    STEPS_PER_CANCEL = 3,  /* more, for its walk */
    STEPS_FOR_SLEEPS = 16, /* more, so that deadlines cannot starve them */
};

/* The claim is made under the lock, which whoever closes the scope takes to disarm the alarm. */
static void end_scope(struct belay__alarm *alarm, int64_t now_ns)
{
    struct belay__worker *worker = alarm->worker;
    struct belay__scope *scope = alarm->target;
    uint64_t state = alarm->state;
    bool drops = state & BELAY__DROPPED;
    struct belay__origin origin = {.requested_ns = belay__relaxed(alarm->due_ns),
                                   .noticed_ns = now_ns};

    if (drops)
        origin.dropped = BELAY_CONTAINER_OF(alarm, struct belay__scope_timers, grace)->dropped;
    enum belay__claim claim = belay__scope_claim(scope, state);
    if (claim == BELAY__CLAIMED) {
        belay__worker_unlock(worker);
        belay__cancel_claimed(scope, state, &origin);
        belay__worker_lock(worker);
    } else if (claim == BELAY__CLAIM_BUSY && drops) {
        belay__alarm_set_locked(alarm, now_ns + 1);
    }
}

void belay__cancel_overdue(struct belay__scope *scope, int64_t due_ns)
{
    belay__cancel_from(scope, belay__cancelled_state(BELAY_BY_DEADLINE, 0),
                       &(struct belay__origin){.requested_ns = due_ns});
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
    belay__alarm_clear(alarm);
    if (alarm->state)
        end_scope(alarm, now_ns);
    else
        belay__wake_at_home(worker, alarm->target);
}

/* Returns the steps that are left. Each firing takes `extra_steps` more than its own. */
static unsigned fire_wheel(struct belay__worker *worker, struct belay__wheel *wheel, int64_t now_ns,
                           unsigned steps, unsigned extra_steps)
{
    for (struct belay__timer *timer; (timer = belay__wheel_expire(wheel, now_ns, &steps));) {
        fire(worker, timer, now_ns);
        steps -= MIN(steps, extra_steps);
    }
    return steps;
}

void belay__timers_fire(struct belay__worker *worker, int64_t now_ns)
{
    if (!belay__worker_try_lock(worker))
        return;
    unsigned steps =
        fire_wheel(worker, &worker->deadlines, now_ns, STEPS_PER_CALL, STEPS_PER_CANCEL);
    if (BELAY__RULE(sleeps_ration))
        steps += STEPS_FOR_SLEEPS;
    fire_wheel(worker, &worker->wheel, now_ns, steps, 0);
    belay__timers_review(worker);
    belay__worker_unlock(worker);
}
