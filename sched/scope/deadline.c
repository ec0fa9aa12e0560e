/*
 * The effective deadline: the earliest of those on the way up the tree, as far as a shield.
 */
#include <sys/param.h>

#include "sched/scope/cancel.h"
#include "sched/scope/climb.h"
#include "sched/scope/handle.h"

static int64_t deadline_of(struct belay__scope *scope)
{
    switch (scope->kind) {
    case BELAY__TIMEOUT:
        return belay__relaxed(((struct belay__timeout *)scope)->alarm.due_ns);
    case BELAY__GROUP:
        return belay__group_deadline(belay__group_of(scope));
    case BELAY__HANDLE:
        return belay__relaxed(belay__handle_of(scope)->timers.deadline.due_ns);
    default:
        return BELAY_FOREVER;
    }
}

static bool keep_earliest(struct belay__scope *upper, struct belay__scope *lower, void *context)
{
    int64_t *earliest_ns = context;
    int64_t due_ns = deadline_of(upper);

    (void)lower;
    *earliest_ns = MIN(*earliest_ns, due_ns);
    return true;
}

int64_t belay_deadline(void)
{
    struct belay__tcb *task = belay__task_here();

    if (!task)
        return BELAY_FOREVER;
    if (belay__scope_read(task->scope) & BELAY__CANCELLED)
        return 0;

    int64_t earliest_ns = deadline_of(task->scope);
    belay__climb(task->scope, keep_earliest, &earliest_ns);
    return earliest_ns;
}
