/*
 * Conditions. A wait stands in two lines, one after the other: the condition's, then the mutex's.
 *
 * A cancel ends only the first, since the code around the wait relies on having the mutex. A drop
 * ends the second too: the mutex's owner may be a task that cannot end before this one has.
 */
#include "sched/sync/permit.h"

struct condition_wait {
    struct belay__waiter waiter; /* Its payload is the mutex's permit, not in force meanwhile. */
    belay__gate *mutex;
    enum { AWAITING_NOTICE, NOTIFIED, CANCELLED } stage;
};

/* A notice is not kept: what nobody is waiting for is lost. */
static void notify(belay__gate *condition, int64_t count)
{
    belay__gate_lock(condition);
    belay__line_give(&condition->line, count);
    condition->line.balance = 0;
    belay__gate_unlock(condition);
}

void belay_condition_notify_one(belay_condition *condition)
{
    notify(&condition->belay__private, 1);
}

void belay_condition_notify_all(belay_condition *condition)
{
    notify(&condition->belay__private, BELAY__ENDLESS);
}

/* Returns true once the wait has left the condition's line. */
static bool hear_notice(struct condition_wait *state, belay__gate *condition, bool cancelled)
{
    belay__gate_lock(condition);
    int status = belay__line_resume(&condition->line, &state->waiter, cancelled);
    condition->line.balance = 0;
    belay__gate_unlock(condition);
    if (status == BELAY_STILL_WAITING)
        return false;
    state->stage = status == 0 ? NOTIFIED : CANCELLED;
    return true;
}

static int regain_mutex(struct condition_wait *state, belay_wait *wait, bool in_line)
{
    belay__gate *mutex = state->mutex;
    int status = 0;

    belay__gate_lock(mutex);
    if (in_line) {
        status = belay__line_resume(&mutex->line, &state->waiter, false);
    } else if (!belay__line_take(&mutex->line, BELAY__DEMAND_EXCLUSIVE)) {
        belay__line_join(&mutex->line, &state->waiter, BELAY__DEMAND_EXCLUSIVE,
                         belay__task_sleeper(wait));
        status = BELAY_STILL_WAITING;
    }
    /* A cancelled wait cannot tell of poison, so it leaves it for the next owner. */
    if (status == 0)
        status =
            state->stage == NOTIFIED ? belay__gate_greet(mutex, BELAY__EXCLUSIVE) : BELAY_CANCELLED;
    belay__gate_unlock(mutex);
    if (status != BELAY_STILL_WAITING)
        belay__permit_hold(state->waiter.payload, mutex);
    return status;
}

static int give_up_mutex(struct condition_wait *state, belay__gate *condition, bool in_line)
{
    if (in_line) {
        belay__gate_lock(state->mutex);
        belay__line_leave(&state->mutex->line, &state->waiter, false);
        belay__gate_unlock(state->mutex);
    }
    if (state->stage == NOTIFIED)
        notify(condition, 1);
    belay__permit_free(state->waiter.payload);
    return BELAY_CANCELLED;
}

static int resume(belay_wait *wait, bool cancelled)
{
    struct condition_wait *state = BELAY_WAIT_DATA(wait, struct condition_wait);
    bool in_mutex_line = state->stage != AWAITING_NOTICE;

    if (!in_mutex_line && !hear_notice(state, wait->object, cancelled))
        return BELAY_STILL_WAITING;
    if (cancelled && belay_is_dropping())
        return give_up_mutex(state, wait->object, in_mutex_line);
    return regain_mutex(state, wait, in_mutex_line);
}

belay_op belay_condition_wait_op(belay_await *await, belay_condition *condition, belay_mutex *mutex)
{
    static const belay_wait_type type = {"condition", resume};
    belay__gate *gate = &condition->belay__private;
    belay_wait *wait;
    int status = belay__gate_approach(await, gate, &type, &wait);

    if (status < 0)
        return belay_ready(status);
    belay_await_check_pointer(await, mutex);
    struct belay__permit *permit =
        belay__permit_find(&mutex->belay__private, "belay_condition_wait's mutex");
    if (!permit)
        return belay_ready(-EPERM);

    struct condition_wait *state = BELAY_WAIT_DATA(wait, struct condition_wait);
    state->waiter.payload = permit;
    state->mutex = &mutex->belay__private;
    state->stage = AWAITING_NOTICE;

    /* In line before the mutex goes, so that no notice falls between the two. */
    belay__gate_lock(gate);
    belay__line_join(&gate->line, &state->waiter, BELAY__DEMAND_ONE, belay__task_sleeper(wait));
    belay__gate_unlock(gate);
    belay_hold_end(&permit->hold);
    belay__gate_give(state->mutex, BELAY__EXCLUSIVE, false);
    return belay_park();
}
