#include "sched/ready/wake.h"

#include "sched/state/driver.h"
#include "sched/state/group.h"

/* The cancel will reach the children too, and the last of them will wake the task. */
static bool joins_own_children(const struct belay__tcb *task)
{
    return task->awaiting == BELAY__AWAIT_JOIN_ALL ||
           (task->awaiting == BELAY__AWAIT_JOIN && task->joined->scope.parent == task->scope);
}

bool belay__interrupt(struct belay__worker *home, struct belay__tcb *task)
{
    if (!belay__scope_cancelled(task->scope))
        return false;

    switch (task->state) {
    case BELAY__SLEEPING:
        belay__wheel_remove(&home->wheel, &task->timer);
        break;
    case BELAY__PARKED:
        if (joins_own_children(task))
            return false;
        break;
    case BELAY__SPAWNED:
    case BELAY__WOKEN:
    case BELAY__YIELDED:
        belay__queue_remove(&home->queue, task);
        break;
    case BELAY__RUNNING:
        task->woken = true;
        return false;
    default:
        return false;
    }
    belay__queue_append(&home->queue, task, BELAY__URGENT);
    return true;
}

BELAY__NOINLINE bool belay__pull(struct belay__worker *worker, struct belay__worker *home,
                                 struct belay__tcb *task)
{
    if (task->state != BELAY__PARKED || worker->runtime->settings.steal == BELAY_STEAL_NONE ||
        !belay__lock_try_enter(&worker->lock))
        return false;
    if (!belay__shard_move(task, worker)) {
        belay__lock_leave(&worker->lock);
        return false;
    }
    belay__lock_end_visit(&home->lock);
    return true;
}

/* The operation's lock keeps the wait, and so the task and its runtime, alive throughout. */
static inline void wake(belay_wait *wait, bool always_pull)
{
    struct belay__extension *extension = BELAY_CONTAINER_OF(wait, struct belay__extension, wait);
    struct belay__tcb *task = extension->task;
    struct belay__worker *waker = belay__worker_in(extension->runtime);
    struct belay__worker *home = belay__task_lock(task, extension->runtime);

    /* Two tasks that hand off to each other belong on one worker. Slow ones can run side by side.
     */
    if (BELAY__UNLIKELY(home != waker) && waker &&
        (always_pull ||
         ((!waker->task || belay__relaxed(waker->brisk)) && belay__worth_pulling(waker, home))) &&
        belay__pull(waker, home, task))
        home = waker;

    bool must_wait =
        !belay__relaxed(home->brisk) && task->state == BELAY__PARKED && !task->pinned &&
        (home == waker ? waker->task != NULL : belay__relaxed(home->mode) == BELAY__BUSY);
    belay__wake_at_home(home, task);
    belay__worker_unlock(home);
    if (BELAY__UNLIKELY(must_wait))
        belay__offer_work(home);
}

BELAY__HOT BELAY__NOINLINE static void wake_anywhere(belay_wait *wait)
{
    wake(wait, false);
}

/* A brisk worker that wakes a task of its own has nothing to decide, and needs no stack frame. */
BELAY__HOT BELAY__NOINLINE void belay_wake(belay_wait *wait)
{
    struct belay__extension *extension = BELAY_CONTAINER_OF(wait, struct belay__extension, wait);
    struct belay__tcb *task = extension->task;
    struct belay__worker *worker = belay__worker_in(extension->runtime);

    if (worker && worker->task && belay__relaxed(worker->brisk) &&
        belay__lock_enter_by_bias(&worker->lock)) {
        bool is_own = belay__relaxed(task->home) == worker->index && task->state == BELAY__PARKED;

        if (BELAY__LIKELY(is_own))
            belay__queue_ready(worker, task);
        belay__lock_leave(&worker->lock);
        if (BELAY__LIKELY(is_own))
            return;
    }
    wake_anywhere(wait);
}

BELAY__HOT void belay__wake_here(belay_wait *wait)
{
    wake(wait, true);
}
