/*
 * Conditions. A wait joins two queues, one after the other: the condition's, then the mutex's.
 *
 * A cancel ends only the first, since the code around the wait relies on having the mutex. A drop
 * ends the second too: the mutex's owner may be a task that cannot end before this one has.
 */
#include "sched/sync/permit.h"

struct condition_wait {
    struct belay__waiter waiter; /* Its payload is the mutex's permit, not in force meanwhile. */
    belay__sync *mutex;
    enum { WAITING, NOTIFIED, CANCELLED } stage;
};

/* A notification that nobody is waiting for is lost. */
static void notify(belay__sync *condition, bool all)
{
    belay__wait_queue *queue = belay__sync_lock(condition);

    if (all)
        belay__sync_open(condition);
    else
        belay__wait_queue_give(queue, 1);
    condition->queue.available = 0;
    belay__sync_unlock(condition);
}

void belay_condition_notify_one(belay_condition *condition)
{
    notify(&condition->belay__private, false);
}

void belay_condition_notify_all(belay_condition *condition)
{
    notify(&condition->belay__private, true);
}

/* Returns true once the wait has left the condition's queue. */
static bool leave_condition(struct condition_wait *state, belay__sync *condition, bool cancelled)
{
    int status = belay__wait_queue_resume(belay__sync_lock(condition), &state->waiter, cancelled);
    condition->queue.available = 0; /* A cancelled waiter may have given its grant back. */
    belay__sync_unlock(condition);
    if (status == BELAY_STILL_WAITING)
        return false;
    state->stage = status == 0 ? NOTIFIED : CANCELLED;
    return true;
}

static int regain_mutex(struct condition_wait *state, belay_wait *wait, bool queued)
{
    int status = queued ? belay__sync_resume(state->mutex, wait, false)
                        : belay__sync_wait(state->mutex, wait, BELAY__REQUEST_EXCLUSIVE);

    if (status == BELAY_STILL_WAITING)
        return status;
    belay__permit_hold(state->waiter.payload, state->mutex);
    /* A cancelled wait cannot report poison, so it leaves that for the next owner. */
    return state->stage == NOTIFIED ? belay__check_poison(state->mutex, BELAY__EXCLUSIVE)
                                    : BELAY_CANCELLED;
}

static int give_up_mutex(struct condition_wait *state, belay_wait *wait, bool queued)
{
    if (queued)
        belay__sync_resume(state->mutex, wait, true);
    if (state->stage == NOTIFIED)
        notify(wait->object, false);
    belay__permit_free(state->waiter.payload);
    return BELAY_CANCELLED;
}

static int resume(belay_wait *wait, bool cancelled)
{
    struct condition_wait *state = BELAY_WAIT_DATA(wait, struct condition_wait);
    bool queued = state->stage != WAITING;

    if (!queued && !leave_condition(state, wait->object, cancelled))
        return BELAY_STILL_WAITING;
    if (cancelled && belay_is_dropping())
        return give_up_mutex(state, wait, queued);
    return regain_mutex(state, wait, queued);
}

belay_op belay_condition_wait_op(belay_await *await, belay_condition *condition, belay_mutex *mutex)
{
    static const belay_wait_type type = {"condition", resume};
    belay__sync *sync = &condition->belay__private;
    belay_wait *wait;
    int status = belay__sync_begin(await, sync, &type, &wait);

    if (status < 0)
        return belay_ready(status);
    belay_await_check_pointer(await, mutex);
    struct belay__permit *permit =
        belay__permit_end(&mutex->belay__private, "belay_condition_wait's mutex");
    if (!permit)
        return belay_ready(-EPERM);

    struct condition_wait *state = BELAY_WAIT_DATA(wait, struct condition_wait);
    state->waiter.payload = permit;
    state->mutex = &mutex->belay__private;
    state->stage = WAITING;

    /* With a count of 0 this always queues. It comes first, so that no notification is missed. */
    belay__sync_wait(sync, wait, BELAY__REQUEST_ONE);
    belay__sync_give(state->mutex, BELAY__EXCLUSIVE);
    return belay_park();
}
