/*
 * Making a task ready: for a wake, or for a cancel.
 */
#ifndef BELAY_SCHED_READY_WAKE_H
#define BELAY_SCHED_READY_WAKE_H

#include "sched/ready/unpark.h"

/* The caller of each holds the lock of `home`, the task's home. */

/* Queues a task that is in no list and no wheel. */
BELAY__INLINE void belay__make_ready(struct belay__worker *home, struct belay__tcb *task)
{
    belay__queue_push(&home->queue, task, BELAY__FOR_WAKE);
    belay__unpark(home);
}

/* Has the task look at its wait again. One that is queued is about to anyway. */
BELAY__INLINE void belay__wake_at_home(struct belay__worker *home, struct belay__tcb *task)
{
    belay__assert_locked(home);
    if (task->state == BELAY__PARKED)
        belay__make_ready(home, task);
    else if (task->state == BELAY__RUNNING)
        task->woken = true;
}

/* If the task's scope is cancelled, moves it to the urgent queue. Returns whether it did. */
bool belay__interrupt(struct belay__worker *home, struct belay__tcb *task, bool bulk);

/* Unlocks a worker that has just been given urgent work, and sees that somebody will do that. */
void belay__unlock_with_urgent_work(struct belay__worker *worker);

/* Moves a parked task to the calling worker, and returns true holding that one's lock instead. */
bool belay__pull(struct belay__worker *worker, struct belay__worker *home, struct belay__tcb *task);

#endif
