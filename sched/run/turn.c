#include "sched/run/turn.h"

#include "sched/ready/serial.h"
#include "sched/ready/timers.h"
#include "sched/run/frame.h"
#include "sched/run/group.h"
#include "sched/run/group_options.h"
#include "sched/run/local.h"
#include "sched/scope/drop.h"
#include "sched/scope/hold.h"
#include "sched/scope/last_look.h"
#include "sched/scope/wrap.h"
#include "sched/state/observer.h"

static void end_wake_at(struct belay__extension *extension)
{
    if (extension->wake_at) {
        belay__alarm_disarm(extension->wake_at);
        belay__free(extension->wake_at, sizeof *extension->wake_at);
    }
    extension->wake_at = NULL;
    extension->unarmed_ns = 0;
}

static int resume_wait(struct belay__tcb *task)
{
    struct belay__extension *extension = task->extension;
    int status = belay__checkpoint(task) ? belay__resume_cancelled(task)
                                         : extension->wait.type->resume(&extension->wait, false);

    if (BELAY__LIKELY(!extension->wake_at && !extension->unarmed_ns))
        return status;
    if (status != BELAY__PENDING)
        end_wake_at(extension);
    else if (extension->unarmed_ns)
        belay_wake_at(&extension->wait, extension->unarmed_ns);
    return status;
}

static int resume_sleep(struct belay__tcb *task)
{
    int status = belay__checkpoint(task);

    return status && task->wake_ns == 0 && belay__only_timed_out(task) ? 0 : status;
}

BELAY__NOINLINE static int resume_section_end(struct belay__worker *worker, struct belay__tcb *task)
{
    if (belay__join_all_resume(worker) == BELAY__PENDING)
        return BELAY__PENDING;
    return task->frame->marks & BELAY__LEAVING ? 0 : belay__finally_status(task);
}

static inline void begin_task(struct belay__worker *worker, struct belay__tcb *task)
{
    struct belay__observer *observer =
        BELAY__UNLIKELY(task->extension) ? task->extension->observer : NULL;

    if (observer && observer->scope)
        belay__wrap_task(worker, &observer->within, observer->scope);
}

/* Returns the status of the task's await, or BELAY__PENDING if that goes on. */
static inline int resume_await(struct belay__worker *worker, struct belay__tcb *task)
{
    switch (task->awaiting) {
    case BELAY__AWAIT_START:
        begin_task(worker, task);
        return 0;
    case BELAY__AWAIT_TURN:
        worker->slice.resumed_turn = belay__relaxed(worker->turns);
        return task->status;
    case BELAY__AWAIT_JOIN:
        return belay__join_resume(worker);
    case BELAY__AWAIT_JOIN_ALL:
        return resume_section_end(worker, task);
    case BELAY__AWAIT_WAIT:
        return resume_wait(task);
    default:
        return resume_sleep(task);
    }
}

void belay__task_free_extension(struct belay__tcb *task)
{
    struct belay__extension *extension = task->extension;

    task->extension = NULL;
    if (extension->wake_at)
        end_wake_at(extension);
    if (extension->kept_options)
        belay__group_options_forget(extension, task->frame);
    if (extension->locals)
        belay__locals_release(extension->locals);
    if (extension->serial)
        belay__serial_release(extension->serial);
    if (extension->unpooled)
        belay__heap_free(extension);
    else
        belay__free(extension, sizeof *extension);
}

/* The observer hears last, so that whoever it wakes finds the task's effects complete. */
BELAY__NOINLINE static void end_with_extension(struct belay__worker *worker,
                                               struct belay__tcb *task, int status)
{
    struct belay__observer *observer = task->extension->observer;
    bool excused = belay__scope_cancelled(task->scope);

    belay__holds_abandon_all(task);
    if (task->traced)
        belay__trace_exit(task);
    if (observer && observer->scope)
        belay__unwrap_task(worker);
    if (observer && observer->takes_errors && status < 0)
        belay__group_child_ended(task->shard->group, task, BELAY_CANCELLED, true);
    else
        belay__group_child_ended(task->shard->group, task, status, excused);
    if (task->serial)
        belay__serial_leave(task);
    belay__task_free_extension(task);
    if (observer)
        observer->ended(observer, status);
}

static inline void end_task(struct belay__worker *worker, struct belay__tcb *task, int status)
{
    struct belay__group *group = task->shard->group;

    /* Reports the drop of a task that has met no checkpoint since its grace period ran out. */
    (void)belay__checkpoint(task);
    if (BELAY__UNLIKELY(task->extension))
        end_with_extension(worker, task, status);
    else if (status < 0 || BELAY__UNLIKELY(group->has_options))
        belay__group_child_ended(group, task, status, false);
}

BELAY__NOINLINE static void suspend_with_extension(struct belay__tcb *task)
{
    if (task->traced)
        belay__trace_suspension(task);
    if (task->serial)
        belay__serial_leave(task);
}

/* So that a C local which crosses an await goes wrong at once, and not only under load. */
__attribute__((noinline, unused)) static void scribble_on_stack(void)
{
    char scrap[2048];

    memset(scrap, 0xa5, sizeof scrap);
    __asm__ volatile("" : : "r"(scrap) : "memory");
}

bool belay__run_turn(struct belay__worker *worker, struct belay__tcb *task)
{
#ifndef NDEBUG
    scribble_on_stack();
#endif
    belay__assert_no_worker_locked();
    worker->task = task;
    int status = resume_await(worker, task);
    if (BELAY__LIKELY(status != BELAY__PENDING))
        status = belay__frames_run(worker, status);

    if (status != BELAY__PENDING)
        end_task(worker, task, status);
    else if (BELAY__UNLIKELY(task->serial || task->traced))
        suspend_with_extension(task);
    worker->task = NULL;
    return status != BELAY__PENDING;
}
