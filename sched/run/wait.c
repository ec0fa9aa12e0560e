/*
 * Checkpoints, and the beginnings of waits, sleeps and yields. turn.c ends them.
 */
#include "sched/balance/maintenance.h"
#include "sched/ready/timers.h"
#include "sched/scope/drop.h"

bool belay_is_cancelled(void)
{
    struct belay__tcb *task = belay__task_here();

    if (!task)
        return false;
    if (!belay__scope_cancelled(task->scope))
        belay__poll_deadlines(belay__this_worker);
    return belay__scope_read(task->scope) & BELAY__CANCELLED;
}

int belay_checkpoint(void)
{
    struct belay__tcb *task = belay__task_here();

    (void)belay_is_cancelled(); /* notices deadlines */
    return task ? belay__checkpoint(task) : 0;
}

belay_reason belay_cancel_reason(void)
{
    return belay__state_reason(belay_is_cancelled() ? belay__scope_state(belay__task_here()->scope)
                                                    : 0);
}

BELAY__HOT bool belay_await_cancelled(belay_await *await)
{
    return belay__checkpoint(belay__worker_of(await)->task);
}

BELAY__HOT belay_wait *belay_wait_begin(belay_await *await, const belay_wait_type *type,
                                        void *object)
{
    struct belay__worker *worker = belay__worker_of(await);
    struct belay__extension *extension = belay__task_extension(worker->task, worker->runtime);

    if (BELAY__UNLIKELY(!extension))
        return NULL;
    worker->task->awaiting = BELAY__AWAIT_WAIT;
    extension->wait.type = type;
    extension->wait.object = object;
    return &extension->wait;
}

void belay_wake_at(belay_wait *wait, int64_t deadline_ns)
{
    struct belay__extension *extension = BELAY_CONTAINER_OF(wait, struct belay__extension, wait);

    if (!extension->wake_at && (extension->wake_at = belay__alloc(sizeof *extension->wake_at)))
        belay__alarm_init(extension->wake_at, belay__this_worker, extension->task, 0);
    extension->unarmed_ns = extension->wake_at ? 0 : deadline_ns ?: 1;
    if (extension->wake_at)
        belay__alarm_set(extension->wake_at, deadline_ns);
    else
        belay_wake(wait); /* the task polls until there is memory: see resume_wait() in turn.c */
}

static belay_op suspend(belay_await *await, enum belay__awaiting awaiting, int64_t wake_ns)
{
    struct belay__tcb *task = belay__worker_of(await)->task;

    if (BELAY__UNLIKELY(belay__checkpoint(task)))
        return belay_ready(BELAY_CANCELLED);
    task->awaiting = (uint8_t)awaiting;
    task->wake_ns = wake_ns;
    return belay_park();
}

BELAY__HOT belay_op belay_yield_op(belay_await *await)
{
    return suspend(await, BELAY__AWAIT_YIELD, 0);
}

belay_op belay_sleep_op(belay_await *await, int64_t ns)
{
    if (ns <= 0)
        return belay_yield_op(await);
    return suspend(await, BELAY__AWAIT_TIME, belay_time_add(belay_now(), ns));
}

belay_op belay_sleep_until_op(belay_await *await, int64_t deadline_ns)
{
    if (deadline_ns <= belay_now())
        return belay_yield_op(await);
    return suspend(await, BELAY__AWAIT_TIME, deadline_ns);
}
