/*
 * The effective deadline: the earliest of those on the way up the tree, as far as a shield.
 */
#include "sched/group.h"
#include "sched/handle.h"
#include "sched/wrap.h"

static int64_t earlier(int64_t a_ns, int64_t b_ns)
{
    return a_ns < b_ns ? a_ns : b_ns;
}

static int64_t deadline_above(struct belay__scope *scope);

/* NOLINTNEXTLINE(misc-no-recursion): only for a handle made outside the scope that it is used in */
static int64_t deadline_of_handle(struct belay__graft *within)
{
    belay_scope *handle = belay__handle_of(belay__hint(within->trunk));
    int64_t due_ns = belay__hint(handle->limits.deadline.due_ns);
    struct belay__scope *parent = belay__graft_read(&handle->graft);

    if (!parent)
        return due_ns;
    if (parent != within->scope.parent)
        due_ns = earlier(due_ns, deadline_above(parent));
    belay__graft_end_read(&handle->graft);
    return due_ns;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int64_t deadline_above(struct belay__scope *scope)
{
    int64_t due_ns = BELAY_FOREVER;

    for (; scope && scope->kind != BELAY__SHIELD; scope = scope->parent) {
        if (scope->kind == BELAY__TIMEOUT)
            due_ns = earlier(due_ns, belay__hint(((struct belay__timeout *)scope)->alarm.due_ns));
        else if (scope->kind == BELAY__WITHIN)
            due_ns = earlier(due_ns, deadline_of_handle(belay__graft_of(scope)));
        else
            due_ns = earlier(due_ns, belay__group_deadline(belay__group_of(scope)));
    }
    return due_ns;
}

int64_t belay_deadline(void)
{
    struct belay__task *task = belay__task_here();

    if (!task)
        return BELAY_FOREVER;
    return belay__scope_cancelled(task->scope) ? 0 : deadline_above(task->scope);
}
