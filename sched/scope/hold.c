#include "sched/scope/hold.h"

#include "sched/scope/hold_tree.h"
#include "sched/state/worker.h"

int belay_hold_begin(belay_hold *hold, const belay_hold_type *type, void *object)
{
    struct belay__tcb *task = belay__task_here();
    if (!task)
        return -EPERM;
    struct belay__extension *extension = belay__task_extension(task, belay__this_worker->runtime);
    if (!extension)
        return -ENOMEM;

    hold->belay__serial = extension->holds.first ? belay__hold_newest(task)->belay__serial + 1 : 0;
    hold->belay__scope = task->scope;
    hold->type = type;
    hold->object = object;
    belay_list_prepend(&extension->holds, &hold->belay__link);
    belay__hold_tree_add(&extension->hold_tree, hold);
    return 0;
}

void belay_hold_end(belay_hold *hold)
{
    struct belay__extension *extension = belay__this_worker->task->extension;

    belay_list_remove(&extension->holds, &hold->belay__link);
    belay__hold_tree_remove(&extension->hold_tree, hold);
}

belay_hold *belay_hold_find(const belay_hold_type *type, const void *object)
{
    struct belay__tcb *task = belay__task_here();
    belay_hold *hold = belay__hold_newest(task);

    if (hold && hold->object != object)
        hold = belay__hold_tree_before(task->extension->hold_tree, object, UINT64_MAX);
    /* A struct and its first member have the same address. */
    while (hold && hold->object == object && hold->type->abandon != type->abandon)
        hold = belay__hold_tree_before(task->extension->hold_tree, object, hold->belay__serial);
    return hold && hold->object == object ? hold : NULL;
}

/* Returns the next older hold. */
static belay_hold *abandon(belay_hold *hold)
{
    belay_hold *older = belay__hold_older(hold);

    if (belay__this_worker->simulation)
        belay__probe_abandoned(belay__this_worker->simulation, hold);
    belay_hold_end(hold);
    hold->type->abandon(hold);
    return older;
}

BELAY__NOINLINE void belay__holds_leave_scope(struct belay__tcb *task, struct belay__scope *scope,
                                              bool abandoned)
{
    /* Scopes nest, so the holds of the innermost are the newest. */
    for (belay_hold *hold = belay__hold_newest(task); hold && hold->belay__scope == scope;) {
        hold->belay__scope = scope->parent;
        hold = abandoned ? abandon(hold) : belay__hold_older(hold);
    }
}

BELAY__NOINLINE void belay__holds_leave_frame(struct belay__tcb *task, belay__frame *frame)
{
    const char *start = (const char *)(frame + 1);
    belay_hold *hold;

    while ((hold = belay__hold_tree_before(task->extension->hold_tree, start + frame->type->size,
                                           0)) &&
           (uintptr_t)hold->object >= (uintptr_t)start)
        abandon(hold);
}

void belay__holds_abandon_all(struct belay__tcb *task)
{
    for (belay_hold *hold = belay__hold_newest(task); hold;)
        hold = abandon(hold);
}
