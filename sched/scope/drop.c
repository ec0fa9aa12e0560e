#include "sched/scope/drop.h"

#include "sched/state/report.h"

/*
 * A handle may outlive its parent, and so the parent's list of dropped tasks. It stores this marker
 * instead, which tells a dropped task to look for a list further up its own scopes.
 */
static belay_dropped look_above;

BELAY__COLD belay_dropped *belay__drop_list_for(const struct belay__scope *scope, uint64_t state,
                                                belay_dropped *dropped)
{
    return dropped && scope->kind == BELAY__HANDLE && state & BELAY__INHERITED ? &look_above
                                                                               : dropped;
}

static belay_dropped *list_of(const struct belay__scope *scope)
{
    while (scope &&
           (!belay__scope_dropped(scope) || belay__relaxed(scope->origin.dropped) == &look_above))
        scope = scope->parent;
    return scope ? belay__relaxed(scope->origin.dropped) : NULL;
}

static void add_to_list(belay_dropped *dropped, const belay__frame *frame)
{
    /* Relaxed: it only shares out the entries. The reader has joined every writer. */
    size_t index = __atomic_fetch_add(&dropped->count, 1, __ATOMIC_RELAXED);
    if (index >= BELAY_DROPPED_NAMED)
        return;

    const belay_site *site = belay__frame_site(frame);
    dropped->tasks[index].name = frame->type->name;
    dropped->tasks[index].await = site ? site->text : "";
    dropped->tasks[index].file = site ? site->file : "";
    dropped->tasks[index].line = site ? site->line : 0;
}

static void report_once(struct belay__tcb *task)
{
    if (task->drop_reported)
        return;
    task->drop_reported = true;
    belay_dropped *dropped = list_of(task->scope);
    if (dropped)
        add_to_list(dropped, task->frame);
    belay__report(BELAY_REPORT_DROPPED, 0, "dropped: it outlasted its grace period");
}

BELAY__COLD int belay__checkpoint_slow(struct belay__tcb *task)
{
    if (belay__scope_state(task->scope) & BELAY__PROBED)
        belay__probe(task);
    if (belay__scope_state(task->scope) & BELAY__TRACED)
        belay__trace_delivery(task);
    if (belay__scope_dropped(task->scope))
        report_once(task);
    return belay__scope_cancelled(task->scope) ? BELAY_CANCELLED : 0;
}

bool belay_is_dropping(void)
{
    struct belay__tcb *task = belay__task_here();

    return task && belay__scope_dropped(task->scope);
}
