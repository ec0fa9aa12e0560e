/*
 * A group's limit: a semaphore of *places*, of which each child has one until it ends.
 */
#include "sched/ready/wait_queue.h"
#include "sched/run/group.h"
#include "sched/scope/drop.h"

struct pending_spawn {
    struct belay__waiter waiter; /* Its payload is the child. */
    bool referenced;             /* The spawner is outside the group, and has a reference to it. */
};

static belay__sync *places_of(struct belay__group *group)
{
    return &belay__group_extension_if_any(group)->places;
}

static int64_t limit_of(struct belay__group *group)
{
    return belay__group_extension_if_any(group)->options.limit;
}

static struct belay__request one_place(struct belay__group *group)
{
    return (struct belay__request){.needs = 1 - limit_of(group), .takes = 1};
}

bool belay__limit_try_take(struct belay__group *group)
{
    belay__sync *places = places_of(group);

    return !limit_of(group) ||
           BELAY__LOCKED(places, belay__wait_queue_try_take(&places->queue, one_place(group)));
}

BELAY__NOINLINE void belay__limit_give_back(struct belay__group *group)
{
    if (limit_of(group))
        belay__sync_give(places_of(group), 1);
}

/* Starts the child if `status` is 0, and otherwise frees it. */
static int finish_spawn(struct belay__group *group, struct belay__tcb *child, bool referenced,
                        int status)
{
    if (status)
        belay__task_free(belay__this_worker, child);
    else
        status = belay__group_start(group, child, belay__this_worker, NULL);
    if (referenced)
        belay__group_release(group);
    return status;
}

static int resume(belay_wait *wait, bool cancelled)
{
    struct pending_spawn *spawn = BELAY_WAIT_DATA(wait, struct pending_spawn);
    int status = belay__sync_resume(places_of(wait->object), wait, cancelled);

    if (status == BELAY_STILL_WAITING)
        return status;
    return finish_spawn(wait->object, spawn->waiter.payload, spawn->referenced, status);
}

/* Returns 0 with a place, BELAY_STILL_WAITING or an error. */
static int wait_for_place(belay_await *await, struct belay__group *group, struct belay__tcb *child,
                          bool referenced)
{
    static const belay_wait_type type = {"place in a group", resume};
    belay_wait *wait = belay_wait_begin(await, &type, group);

    if (!wait)
        return -ENOMEM;
    *BELAY_WAIT_DATA(wait, struct pending_spawn) =
        (struct pending_spawn){.waiter.payload = child, .referenced = referenced};
    return belay__sync_wait(places_of(group), wait, one_place(group));
}

belay_op belay__spawn_wait(belay_await *await, belay_group *group, void *self)
{
    if (!self)
        return belay_ready(-ENOMEM);

    struct belay__tcb *child = belay__task_of(self);
    bool referenced = false;
    struct belay__group *open = NULL;
    int status = belay__checkpoint(belay__worker_of(await)->task);
    if (!status)
        status = belay__group_reach(group, &open, &referenced);
    if (!status && open->has_options && !belay__limit_try_take(open))
        status = wait_for_place(await, open, child, referenced);
    return belay__op(status == BELAY__PENDING ? status
                                              : finish_spawn(open, child, referenced, status));
}
