/*
 * Waiting for a group's children: by belay_join(), or as a section of the owner ends.
 */
#include "sched/run/frame.h"
#include "sched/run/group.h"
#include "sched/run/turn.h"
#include "sched/scope/cancel.h"
#include "sched/scope/drop.h"
#include "sched/scope/last_look.h"
#include "sched/scope/tree.h"
#include "sched/state/report.h"

static bool has_finished(struct belay__group *group)
{
    /* Acquire pairs with wake_joiner() in ready/finish.c. */
    return atomic_load_explicit(&group->finished, memory_order_acquire);
}

/*
 * Running the children from inside the join spares the joiner from suspending all its frames, and
 * resuming them one by one. It must have no cancel to pass on, nor a serial group's token.
 */
static inline bool may_run_inline(struct belay__tcb *task, struct belay__group *group)
{
    return group->first.worker == belay__this_worker && group->scope.parent == task->scope &&
           !task->serial;
}

/* Runs what children it can, and gives up the owner's reference. Returns true if it was last. */
static inline bool begin_join(struct belay__tcb *task, struct belay__group *group, bool explicitly)
{
    struct belay__worker *worker = group->first.worker;

    belay__worker_lock(worker);
    if (explicitly && may_run_inline(task, group))
        belay__run_children_inline(worker, &group->first);
    bool last = belay__shard_disown(&group->first);
    belay__worker_unlock(worker);
    return last;
}

static inline int close_group(struct belay__worker *worker, struct belay__group *group,
                              bool joined_explicitly)
{
    struct belay__tcb *task = worker->task;
    int result = belay__group_result(group, joined_explicitly);

    belay__group_detach(group);
    belay__lock_enter(&worker->lock);
    belay__scope_unlink(worker, &group->scope);
    belay__lock_leave(&worker->lock);
    belay__note_close(worker, &group->scope);

    struct belay__scope *next = belay__scope_at(*belay__scopes_inside(task, group->scope.parent));
    if (!next || next->frame != task->frame)
        task->frame->marks &= ~(uint64_t)BELAY__HAS_GROUPS;
    group->handle->belay__open = NULL;
    belay__group_clear(group);
    belay__pool_free(&worker->pool, group, sizeof *group);
    return result;
}

static inline int end_join(struct belay__worker *worker, struct belay__group *group)
{
    belay_group *handle = group->handle;
    int result = close_group(worker, group, true);

    return result || handle->belay__result ? result : belay__checkpoint(worker->task);
}

/* A timeout around the join is not above the group, so its cancel has to be carried over. */
static inline void pass_on_cancel(struct belay__tcb *task, struct belay__group *group)
{
    if (BELAY__UNLIKELY(belay__checkpoint(task)))
        belay__cancel_from(&group->scope, belay__scope_state(task->scope) | BELAY__INHERITED,
                           &task->scope->origin);
}

BELAY__COLD static int join_unowned(struct belay__worker *worker, belay_group *handle)
{
    struct belay__group *group = belay__group_retain(handle);

    if (!group)
        return belay__checkpoint(worker->task);
    belay__group_release(group);
    belay__report(BELAY_REPORT_MISUSE, -EPERM, "only the frame that contains a group joins it");
    return -EPERM;
}

BELAY__COLD static int join_closed(struct belay__tcb *task, belay_group *handle)
{
    int result = handle->belay__result;

    handle->belay__result = 0; /* an error is given once, and an empty race has no winner */
    return result < 0 ? result : belay__checkpoint(task);
}

BELAY__HOT belay_op belay_join_op(belay_await *await, belay_group *group)
{
    struct belay__worker *worker = belay__worker_of(await);
    struct belay__tcb *task = worker->task;

    if (BELAY__UNLIKELY(!belay__owns(task, group)))
        return belay_ready(join_unowned(worker, group));
    struct belay__group *open = group->belay__open;
    if (BELAY__UNLIKELY(!open))
        return belay_ready(join_closed(task, group));

    pass_on_cancel(task, open);
    if (begin_join(task, open, true))
        return belay__op(end_join(worker, open));
    task->awaiting = BELAY__AWAIT_JOIN;
    task->joined = open;
    return belay_park();
}

int belay__join_resume(struct belay__worker *worker)
{
    struct belay__group *group = worker->task->joined;

    if (BELAY__UNLIKELY(!has_finished(group))) {
        pass_on_cancel(worker->task, group);
        return BELAY__PENDING;
    }
    bool was_cancelled = belay__scope_cancelled(&group->scope);
    int status = end_join(worker, group);
    return status == BELAY_CANCELLED && !was_cancelled && belay__only_timed_out(worker->task)
               ? 0
               : status;
}

/* With no await in progress, the scopes that the frame has open are its groups, and come first. */
static struct belay__scope *if_in_frame(struct belay__tcb *task, struct belay__scope *scope)
{
    return scope && scope->frame == task->frame ? scope : NULL;
}

static struct belay__scope *newest_group(struct belay__tcb *task)
{
    return if_in_frame(task, belay__scope_at(*belay__scopes_inside(task, task->scope)));
}

static bool cancels_on_exit(struct belay__group *group)
{
    return group->has_options && belay__group_extension_if_any(group)->options.cancel_on_exit;
}

static void cancel_groups(struct belay__tcb *task, int status, bool only_if_opted_in)
{
    uint64_t state = belay_is_error(status) ? belay__cancelled_state(BELAY_BY_FAILURE, status)
                                            : belay__cancelled_state(BELAY_BY_PARENT_EXIT, 0);

    for (struct belay__scope *scope = newest_group(task); scope;
         scope = if_in_frame(task, belay__scope_at(scope->sibling.next)))
        if (!only_if_opted_in || cancels_on_exit(belay__group_of(scope)))
            belay__cancel_soon(scope, state);
}

static void end_implicit_join(struct belay__worker *worker, struct belay__group *group)
{
    struct belay__tcb *task = worker->task;
    bool had_succeeded = task->frame->outcome >= 0;
    int result = close_group(worker, group, false);

    if (result < 0)
        belay__frame_fail(task->frame, result);
    if (BELAY__UNLIKELY(belay__scope_dropped(task->scope)))
        belay__frame_forfeit(task);
    if (result < 0 && had_succeeded)
        cancel_groups(task, result, false);
}

static int join_remaining(struct belay__worker *worker)
{
    struct belay__tcb *task = worker->task;

    for (struct belay__scope *scope; (scope = newest_group(task));) {
        struct belay__group *group = belay__group_of(scope);

        if (!begin_join(task, group, false)) {
            task->awaiting = BELAY__AWAIT_JOIN_ALL;
            task->joined = group;
            return BELAY__PENDING;
        }
        end_implicit_join(worker, group);
    }
    task->frame->marks &= ~(uint64_t)BELAY__HAS_GROUPS;
    return 0;
}

BELAY__NOINLINE int belay__join_all(struct belay__worker *worker, int status)
{
    cancel_groups(worker->task, status, status >= 0);
    return join_remaining(worker);
}

int belay__join_all_resume(struct belay__worker *worker)
{
    struct belay__group *group = worker->task->joined;

    if (!has_finished(group))
        return BELAY__PENDING;
    end_implicit_join(worker, group);
    return join_remaining(worker);
}
