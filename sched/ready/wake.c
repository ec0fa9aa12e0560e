#include "sched/ready/wake.h"

#include "sched/ready/budget.h"
#include "sched/ready/serial.h"
#include "sched/ready/shard.h"
#include "sched/ready/timers.h"

/* The cancel will reach the children too, and the last of them will wake the task. */
static bool joins_own_children(const struct belay__tcb *task)
{
    return task->awaiting == BELAY__AWAIT_JOIN_ALL ||
           (task->awaiting == BELAY__AWAIT_JOIN && task->joined->scope.parent == task->scope);
}

bool belay__interrupt(struct belay__worker *home, struct belay__tcb *task, bool bulk)
{
    belay__assert_locked(home);
    if (!belay__scope_cancelled(task->scope))
        return false;

    switch (task->state) {
    case BELAY__SLEEPING:
        belay__sleep_interrupt(home, task);
        break;
    case BELAY__PARKED:
        if (joins_own_children(task))
            return false;
        break;
    case BELAY__RESUMED:
    case BELAY__SPAWNED:
    case BELAY__WOKEN:
    case BELAY__YIELDED:
        if (!BELAY__RULE(urgent_if_queued))
            return false;
        belay__queue_remove(&home->queue, task, task->state);
        break;
    case BELAY__EXCLUDED:
        if (!belay__serial_withdraw(task))
            return false;
        break;
    case BELAY__RUNNING:
        task->woken = true;
        return false;
    default:
        return false;
    }
    belay__queue_push(&home->queue, task, bulk ? BELAY__FOR_BULK_CANCEL : BELAY__FOR_CANCEL);
    return true;
}

void belay__unlock_with_urgent_work(struct belay__worker *worker)
{
    bool served_next = worker == belay__this_worker && !worker->task;
    bool needs_help = !served_next && belay__relaxed(worker->mode) == BELAY__BUSY &&
                      !belay__relaxed(worker->queue.unserved);

    if (!served_next)
        belay__end_budget_for_urgent_work(worker);
    if (needs_help)
        belay__relaxed_set(worker->queue.unserved, true);
    belay__unpark(worker);
    belay__worker_unlock(worker);
    if (needs_help)
        belay__request_help(worker);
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

/*
 * Two tasks that hand off to each other belong on one worker, unless they are slow enough to gain
 * from running side by side. So a waker with nothing else to do takes the task from an idle home.
 */
static inline bool is_hand_off(struct belay__worker *waker, struct belay__worker *home)
{
    return (!waker->task || belay__relaxed(waker->short_turns)) &&
           belay__relaxed(home->mode) != BELAY__BUSY && !belay__queue_length(&waker->queue) &&
           !belay__queue_length(&home->queue) && BELAY__RULE(hand_off);
}

/* Whether a task that is about to be woken would wait behind a turn that may be long. */
static inline bool will_wait(struct belay__worker *waker, struct belay__worker *home,
                             const struct belay__tcb *task)
{
    return !belay__relaxed(home->short_turns) && task->state == BELAY__PARKED && !task->pinned &&
           (home == waker ? waker->task != NULL : belay__relaxed(home->mode) == BELAY__BUSY);
}

/* The operation's lock keeps the wait, and so the task and its runtime, alive throughout. */
static inline void wake(belay_wait *wait, bool always_pull)
{
    struct belay__extension *extension = BELAY_CONTAINER_OF(wait, struct belay__extension, wait);
    struct belay__tcb *task = extension->task;
    struct belay__worker *waker = belay__worker_in(extension->runtime);
    struct belay__worker *home = belay__task_lock(task, extension->runtime);

    if (BELAY__UNLIKELY(home != waker) && waker && (always_pull || is_hand_off(waker, home)) &&
        belay__pull(waker, home, task))
        home = waker;

    bool to_offer = will_wait(waker, home, task);
    belay__wake_at_home(home, task);
    belay__worker_unlock(home);
    if (BELAY__UNLIKELY(to_offer) && BELAY__RULE(offer_wake))
        belay__offer_work(home);
}

BELAY__HOT BELAY__NOINLINE static void wake_anywhere(belay_wait *wait)
{
    wake(wait, false);
}

/* A worker with short turns that wakes its own task has nothing to decide, and calls nothing. */
BELAY__HOT BELAY__NOINLINE void belay_wake(belay_wait *wait)
{
    struct belay__extension *extension = BELAY_CONTAINER_OF(wait, struct belay__extension, wait);
    struct belay__tcb *task = extension->task;
    struct belay__worker *worker = belay__worker_in(extension->runtime);

    if (worker && worker->task && belay__relaxed(worker->short_turns) &&
        belay__lock_try_enter(&worker->lock)) {
        bool is_own = belay__relaxed(task->home) == worker->index && task->state == BELAY__PARKED;

        if (BELAY__LIKELY(is_own))
            belay__queue_push(&worker->queue, task, BELAY__FOR_WAKE);
        belay__lock_leave(&worker->lock);
        if (BELAY__LIKELY(is_own))
            return;
    }
    wake_anywhere(wait);
}

BELAY__HOT void belay__wake_here(belay_wait *wait)
{
    wake(wait, BELAY__RULE(follow_completion));
}

void belay__wake_urgently(belay_wait *wait)
{
    struct belay__extension *extension = BELAY_CONTAINER_OF(wait, struct belay__extension, wait);
    struct belay__tcb *task = extension->task;
    struct belay__worker *home = belay__task_lock(task, extension->runtime);

    if (task->state == BELAY__WOKEN) {
        belay__queue_remove(&home->queue, task, BELAY__WOKEN);
    } else if (task->state != BELAY__PARKED) {
        belay__wake_at_home(home, task);
        belay__worker_unlock(home);
        return;
    }
    belay__queue_push(&home->queue, task, BELAY__FOR_CANCEL);
    belay__unlock_with_urgent_work(home);
}
