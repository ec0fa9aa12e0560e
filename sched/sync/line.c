#include "sched/sync/line.h"

static void wake(struct belay__sleeper sleeper)
{
    if (BELAY__LIKELY(sleeper.kind == BELAY__TASK_SLEEPS))
        belay_wake(sleeper.wait);
    else if (sleeper.kind == BELAY__SELECT_SLEEPS)
        belay_watch_wake(sleeper.watch);
    else
        sem_post(sleeper.thread);
}

void belay__line_call(belay__line *line, struct belay__waiter *waiter,
                      enum belay__standing standing)
{
    belay_list_remove(&line->waiters, &waiter->link);
    waiter->standing = standing;
    wake(waiter->sleeper);
}

void belay__line_serve(belay__line *line)
{
    while (line->waiters.first) {
        struct belay__waiter *first = belay__waiter_of_link(line->waiters.first);

        if (line->balance < first->demand.needs)
            return;
        line->balance -= first->demand.takes;
        belay__line_call(line, first, BELAY__GRANTED);
    }
}

bool belay__line_leave(belay__line *line, struct belay__waiter *waiter, bool take)
{
    if (waiter->standing == BELAY__GRANTED) {
        if (take)
            return true;
        belay__line_give(line, waiter->demand.takes);
    } else if (waiter->standing == BELAY__IN_LINE) {
        belay_list_remove(&line->waiters, &waiter->link);
        belay__line_serve(line); /* It may have been holding up smaller demands. */
    }
    return false;
}
