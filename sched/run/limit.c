/*
 * A group's limit: a semaphore of *places*, of which each child has one until it ends.
 */
#include "sched/ready/wait_queue.h"
#include "sched/run/spawn.h"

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
    struct belay__spawn *spawn = BELAY_WAIT_DATA(wait, struct belay__waiter)->payload;
    int status = belay__sync_resume(places_of(spawn->group), wait, cancelled);

    if (status != BELAY_STILL_WAITING) {
        status = belay__spawn_conclude(spawn, status);
        belay__free(spawn, sizeof *spawn);
    }
    return status;
}

int belay__limit_wait(belay_await *await, const struct belay__spawn *spawn)
{
    static const belay_wait_type type = {"place in a group", resume};
    belay_wait *wait = belay_wait_begin(await, &type, spawn->group);
    struct belay__spawn *copy = wait ? belay__alloc(sizeof *copy) : NULL;

    if (!copy)
        return -ENOMEM;
    *copy = *spawn;
    *BELAY_WAIT_DATA(wait, struct belay__waiter) = (struct belay__waiter){.payload = copy};
    int status = belay__sync_wait(places_of(spawn->group), wait, one_place(spawn->group));
    if (status != BELAY_STILL_WAITING)
        belay__free(copy, sizeof *copy);
    return status;
}
