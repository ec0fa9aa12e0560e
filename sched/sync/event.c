/*
 * Events. Waiting takes nothing from the count, so one set wakes every waiter.
 */
#include "sched/sync/select.h"

static const struct belay__request is_set = {.needs = 1, .takes = 0};

static int resume(belay_wait *wait, bool cancelled)
{
    return belay__sync_resume(wait->object, wait, cancelled);
}

belay_op belay_event_wait_op(belay_await *await, belay_event *event)
{
    static const belay_wait_type type = {"event", resume};
    belay__sync *sync = &event->belay__private;
    belay_wait *wait;
    int status = belay__sync_begin(await, sync, &type, &wait);

    return belay__op(status < 0 ? status : belay__sync_wait(sync, wait, is_set));
}

void belay_event_set(belay_event *event)
{
    belay__sync *sync = &event->belay__private;

    belay__sync_lock(sync);
    belay__sync_open(sync);
    belay__sync_unlock(sync);
}

void belay_event_clear(belay_event *event)
{
    belay__sync *sync = &event->belay__private;

    belay__sync_lock(sync)->available = 0;
    belay__sync_unlock(sync);
}

bool belay_event_is_set(belay_event *event)
{
    belay__sync *sync = &event->belay__private;

    return BELAY__LOCKED(sync, sync->queue.available) != 0;
}

static int attempt_case(const belay_case *what)
{
    return belay_event_is_set(what->object) ? 0 : BELAY_STILL_WAITING;
}

static void watch_case(belay_watch *watch)
{
    belay__wait_queue *queue = belay__sync_lock(watch->what.object);

    belay__wait_queue_add(queue, belay__waiter_of_watch(watch), is_set, belay__select_waker(watch));
    belay__wait_queue_grant(queue);
    belay__sync_unlock(watch->what.object);
}

static int unwatch_case(belay_watch *watch, bool take)
{
    belay__wait_queue *queue = belay__sync_lock(watch->what.object);
    bool taken = belay__wait_queue_leave(queue, belay__waiter_of_watch(watch), take);

    belay__sync_unlock(watch->what.object);
    return taken ? 0 : BELAY_STILL_WAITING;
}

belay_case belay_on_event(belay_event *event)
{
    static const belay_case_type type = {
        .name = "event", .attempt = attempt_case, .watch = watch_case, .unwatch = unwatch_case};

    return (belay_case){.type = event ? &type : NULL, .object = event};
}
