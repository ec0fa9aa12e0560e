/*
 * What a task holds and must give back. Only the task itself changes that.
 */
#ifndef BELAY_SCHED_SCOPE_HOLD_H
#define BELAY_SCHED_SCOPE_HOLD_H

#include "sched/state/task.h"

static inline bool belay__holds_any(const struct belay__tcb *task)
{
    return task->extension && task->extension->holds.first;
}

static inline belay_hold *belay__hold_of(belay_link *link)
{
    return link ? BELAY_CONTAINER_OF(link, belay_hold, belay__link) : NULL;
}

/* `task` may be NULL. */
static inline belay_hold *belay__hold_newest(const struct belay__tcb *task)
{
    return task && task->extension ? belay__hold_of(task->extension->holds.first) : NULL;
}

static inline belay_hold *belay__hold_older(const belay_hold *hold)
{
    return belay__hold_of(hold->belay__link.next);
}

/* What was taken inside a closing scope passes to its parent, unless it is `abandoned`. */
void belay__holds_leave_scope(struct belay__tcb *task, struct belay__scope *scope, bool abandoned);

/* Abandons the holds on objects inside a frame that is about to be freed. */
void belay__holds_leave_frame(struct belay__tcb *task, belay__frame *frame);

void belay__holds_abandon_all(struct belay__tcb *task);

#endif
