/*
 * A group's limit: a semaphore of *places*, of which each child has one until it ends.
 */
#include "sched/ready/wait_queue.h"
#include "sched/run/spawn.h"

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
