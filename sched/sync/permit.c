#include "sched/sync/permit.h"

#include "sched/state/report.h"
#include "sched/state/worker.h"

static struct belay__permit *permit_new(const struct belay__permit_kind *kind, int64_t share)
{
    struct belay__permit *permit = belay__alloc(sizeof *permit);

    if (permit) {
        permit->kind = kind;
        permit->share = share;
    }
    return permit;
}

void belay__permit_free(struct belay__permit *permit)
{
    belay__free(permit, sizeof *permit);
}

/* Holds the permit if `status` is 0, and frees it after an error. Returns the acquire's status. */
static int finish_acquire(struct belay__permit *permit, belay__sync *sync, int status)
{
    if (status == 0) {
        belay__permit_hold(permit, sync);
        return belay__check_poison(sync, permit->share);
    }
    if (status != BELAY_STILL_WAITING)
        belay__permit_free(permit);
    return status;
}

int belay__permit_resume(belay_wait *wait, bool cancelled)
{
    int status = belay__sync_resume(wait->object, wait, cancelled);

    return finish_acquire(belay__waiter_of_wait(wait)->payload, wait->object, status);
}

belay_op belay__permit_acquire(belay_await *await, belay__sync *sync,
                               const struct belay__permit_kind *kind, struct belay__request request)
{
    belay_wait *wait;
    int status = belay__sync_begin(await, sync, &kind->wait, &wait);

    if (status < 0)
        return belay_ready(status);
    struct belay__permit *permit = permit_new(kind, request.takes);
    if (!permit)
        return belay_ready(-ENOMEM);

    belay__wait_queue *queue = belay__sync_lock(sync);
    if (belay__wait_queue_try_take(queue, request)) {
        status = 0;
    } else if (kind->is_lock && belay__permit_find_hold(sync)) {
        status = belay__sync_try_take(sync, request) ? 0 : -EDEADLK;
    } else {
        struct belay__waiter *waiter = belay__waiter_of_wait(wait);

        waiter->payload = permit;
        belay__wait_queue_add(queue, waiter, request, belay__task_waker(wait));
        status = BELAY_STILL_WAITING;
    }
    belay__sync_unlock(sync);
    return belay__op(finish_acquire(permit, sync, status));
}

int belay__permit_try_acquire(belay__sync *sync, const struct belay__permit_kind *kind,
                              struct belay__request request)
{
    if (!belay__frame_here())
        return -EPERM;
    struct belay__permit *permit = permit_new(kind, request.takes);
    if (!permit)
        return -ENOMEM;

    /* With no wait begun the hold can fail, so it comes before anything is taken. */
    int status = belay__permit_hold(permit, sync);
    if (status == 0) {
        if (BELAY__LOCKED(sync, belay__sync_try_take(sync, request)))
            return belay__check_poison(sync, request.takes);
        status = -EAGAIN;
        belay_hold_end(&permit->hold);
    }
    belay__permit_free(permit);
    return status;
}

static void give_back(struct belay__permit *permit, belay__sync *sync, bool abandoned)
{
    if (abandoned && permit->share == BELAY__EXCLUSIVE)
        sync->poisoned = true;
    belay__sync_give(sync, permit->share);
    belay__permit_free(permit);
}

static struct belay__permit *permit_of(belay_hold *hold)
{
    return BELAY_CONTAINER_OF(hold, struct belay__permit, hold);
}

void belay__permit_abandon(belay_hold *hold)
{
    give_back(permit_of(hold), hold->object, true);
}

struct belay__permit *belay__permit_end(belay__sync *sync, const char *call)
{
    belay_hold *hold = belay__permit_find_hold(sync);

    if (BELAY__LIKELY(hold)) {
        belay_hold_end(hold);
        return permit_of(hold);
    }
    /* A frame that is dropped in a condition wait unlocks a mutex that it never got back. */
    if (!belay_is_dropping())
        belay__report(BELAY_REPORT_MISUSE, -EPERM, "%s: the caller does not hold it", call);
    return NULL;
}

int belay__permit_release(belay__sync *sync, const char *call)
{
    struct belay__permit *permit = belay__permit_end(sync, call);

    if (!permit)
        return -EPERM;
    give_back(permit, sync, belay_is_dropping());
    return 0;
}
