/*
 * What a timer does when it fires: it ends a sleep, wakes a wait or cancels a scope.
 */
#include "sched/ready/timers.h"
#include "sched/ready/wake.h"
#include "sched/scope/cancel.h"

/* Keeps a burst of timers from holding up a cancel, or the lock, for more than microseconds. */
enum { FIRINGS_PER_CALL = 128 };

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
