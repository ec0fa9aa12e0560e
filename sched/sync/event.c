/*
 * Events. Waiting takes nothing from the balance, so one set grants to the whole line.
 */
#include "sched/sync/gate.h"

static const struct belay__demand is_set = {.needs = 1, .takes = 0};

static int resume(belay_wait *wait, bool cancelled)
{
    belay__gate *gate = wait->object;

    belay__gate_lock(gate);
    int status = belay__line_resume(&gate->line, belay__waiter_of_wait(wait), cancelled);
    belay__gate_unlock(gate);
    return status;
}

belay_op belay_event_wait_op(belay_await *await, belay_event *event)
{
    static const belay_wait_type type = {"event", resume};
    belay__gate *gate = &event->belay__private;
    belay_wait *wait;
    int status = belay__gate_approach(await, gate, &type, &wait);

    if (status < 0)
        return belay_ready(status);
    belay__gate_lock(gate);
    bool passed = belay__line_take(&gate->line, is_set);
    if (!passed)
        belay__line_join(&gate->line, belay__waiter_of_wait(wait), is_set,
                         belay__task_sleeper(wait));
    belay__gate_unlock(gate);
    return passed ? belay_ready(0) : belay_park();
}

static void store(belay__gate *gate, bool set)
{
    belay__gate_lock(gate);
    belay__line_set(&gate->line, set);
    belay__gate_unlock(gate);
}

void belay_event_set(belay_event *event)
{
    store(&event->belay__private, true);
}

void belay_event_clear(belay_event *event)
{
    store(&event->belay__private, false);
}

bool belay_event_is_set(belay_event *event)
{
    return belay__gate_balance(&event->belay__private) != 0;
}

static int attempt_case(const belay_case *what)
{
    return belay_event_is_set(what->object) ? 0 : BELAY_STILL_WAITING;
}

static void watch_case(belay_watch *watch)
{
    belay__gate *gate = watch->what.object;

    belay__gate_lock(gate);
    belay__line_join(&gate->line, belay__waiter_of_watch(watch), is_set,
                     belay__select_sleeper(watch));
    belay__line_serve(&gate->line);
    belay__gate_unlock(gate);
}

static int unwatch_case(belay_watch *watch, bool take)
{
    belay__gate *gate = watch->what.object;

    belay__gate_lock(gate);
    bool taken = belay__line_leave(&gate->line, belay__waiter_of_watch(watch), take);
    belay__gate_unlock(gate);
    return taken ? 0 : BELAY_STILL_WAITING;
}

belay_case belay_on_event(belay_event *event)
{
    static const belay_case_type type = {
        .name = "event", .attempt = attempt_case, .watch = watch_case, .unwatch = unwatch_case};

    return (belay_case){.type = event ? &type : NULL, .object = event};
}
