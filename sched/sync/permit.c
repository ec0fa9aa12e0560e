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

/* Holds or frees the permit of an acquire, according to its status, which it returns. */
static int conclude(struct belay__permit *permit, belay__gate *gate, int status)
{
    if (status >= 0)
        belay__permit_hold(permit, gate);
    else if (status != BELAY_STILL_WAITING)
        belay__permit_free(permit);
    return status;
}

int belay__permit_resume(belay_wait *wait, bool cancelled)
{
    belay__gate *gate = wait->object;
    struct belay__waiter *waiter = belay__waiter_of_wait(wait);

    belay__gate_lock(gate);
    int status = belay__line_resume(&gate->line, waiter, cancelled);
    if (status == 0)
        status = belay__gate_greet(gate, waiter->demand.takes);
    belay__gate_unlock(gate);
    return conclude(waiter->payload, gate, status);
}

belay_op belay__permit_acquire(belay_await *await, belay__gate *gate,
                               const struct belay__permit_kind *kind, struct belay__demand demand)
{
    belay_wait *wait;
    int status = belay__gate_approach(await, gate, &kind->wait, &wait);

    if (status < 0)
        return belay_ready(status);
    struct belay__permit *permit = permit_new(kind, demand.takes);
    if (!permit)
        return belay_ready(-ENOMEM);

    belay__gate_lock(gate);
    if (belay__line_take(&gate->line, demand)) {
        status = belay__gate_greet(gate, demand.takes);
    } else if (kind->is_lock && belay__gate_hold(gate)) {
        status = -EDEADLK;
    } else {
        struct belay__waiter *waiter = belay__waiter_of_wait(wait);

        waiter->payload = permit;
        belay__line_join(&gate->line, waiter, demand, belay__task_sleeper(wait));
        status = BELAY_STILL_WAITING;
    }
    belay__gate_unlock(gate);
    return belay__op(conclude(permit, gate, status));
}

int belay__permit_try_acquire(belay__gate *gate, const struct belay__permit_kind *kind,
                              struct belay__demand demand)
{
    if (!belay__frame_here())
        return -EPERM;
    struct belay__permit *permit = permit_new(kind, demand.takes);
    if (!permit)
        return -ENOMEM;

    /* With no wait begun the hold can fail, so it comes before anything is taken. */
    int status = belay__permit_hold(permit, gate);
    if (status == 0) {
        belay__gate_lock(gate);
        bool taken = belay__line_take(&gate->line, demand);
        status = taken ? belay__gate_greet(gate, demand.takes) : -EAGAIN;
        belay__gate_unlock(gate);
        if (taken)
            return status;
        belay_hold_end(&permit->hold);
    }
    belay__permit_free(permit);
    return status;
}

void belay__gate_give(belay__gate *gate, int64_t share, bool poison)
{
    belay__gate_lock(gate);
    if (poison)
        gate->poisoned = true;
    belay__line_give(&gate->line, share);
    belay__gate_unlock(gate);
}

static void give_back(struct belay__permit *permit, belay__gate *gate, bool abandoned)
{
    belay__gate_give(gate, permit->share, abandoned && permit->share == BELAY__EXCLUSIVE);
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

struct belay__permit *belay__permit_find(belay__gate *gate, const char *call)
{
    belay_hold *hold = belay__gate_hold(gate);

    if (BELAY__LIKELY(hold))
        return permit_of(hold);
    /* A frame that is dropped in a condition wait unlocks a mutex that it never got back. */
    if (!belay_is_dropping())
        belay__report(BELAY_REPORT_MISUSE, -EPERM, "%s: the caller does not hold it", call);
    return NULL;
}

int belay__permit_release(belay__gate *gate, const char *call)
{
    struct belay__permit *permit = belay__permit_find(gate, call);

    if (!permit)
        return -EPERM;
    belay_hold_end(&permit->hold);
    give_back(permit, gate, belay_is_dropping());
    return 0;
}
