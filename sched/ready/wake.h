/*
 * Making tasks ready: for a wake, for a cancel, and for the end of a join.
 */
#ifndef BELAY_SCHED_READY_WAKE_H
#define BELAY_SCHED_READY_WAKE_H

#include "sched/balance/idle.h"

/* The caller of these four holds the lock of `home`, the task's home. */

/* Queues a task that is in no list and no wheel. */
BELAY__INLINE void belay__queue_ready(struct belay__worker *home, struct belay__tcb *task)
{
    if (BELAY__UNLIKELY(belay__scope_urgent(task->scope)))
        belay__queue_append(&home->queue, task, BELAY__URGENT);
    else
        belay__queue_append(&home->queue, task, BELAY__WOKEN);
}

/* The same, for a home that may be asleep. */
BELAY__INLINE void belay__make_ready(struct belay__worker *home, struct belay__tcb *task)
{
    belay__queue_ready(home, task);
    belay__unpark(home);
}

/* Has the task look at its wait again. One that is queued is about to anyway. */
BELAY__INLINE void belay__wake_at_home(struct belay__worker *home, struct belay__tcb *task)
{
    if (task->state == BELAY__PARKED)
        belay__make_ready(home, task);
    else if (task->state == BELAY__RUNNING)
        task->woken = true;
}

/* Puts a task in the lane, wherever it was, if its scope is cancelled. Gives whether it did. */
bool belay__interrupt(struct belay__worker *home, struct belay__tcb *task);

/* Moves a parked task to the calling worker, and gives true holding that one's lock instead. */
bool belay__pull(struct belay__worker *worker, struct belay__worker *home, struct belay__tcb *task);

/* Whether a task is better run by the worker that wakes it, than by unparking its home. */
BELAY__INLINE bool belay__worth_pulling(struct belay__worker *worker, struct belay__worker *home)
{
    return belay__relaxed(home->mode) != BELAY__BUSY && !belay__queue_length(&worker->queue) &&
           !belay__queue_length(&home->queue);
}

#endif
