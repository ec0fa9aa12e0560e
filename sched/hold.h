/*
 * What a task holds and must give back. All of this is for the running task.
 */
#ifndef BELAY_SCHED_HOLD_H
#define BELAY_SCHED_HOLD_H

#include "sched/task.h"

static inline bool belay__holds_any(const struct belay__task *task)
{
    return task->annex && task->annex->holds.first;
}

/* What was taken inside a closing scope passes to its parent, unless it is `abandoned`. */
void belay__holds_leave_scope(struct belay__task *task, struct belay__scope *scope, bool abandoned);

/* Abandons the holds on objects inside a frame that is about to be freed. */
void belay__holds_leave_frame(struct belay__task *task, belay__frame *frame);

void belay__holds_abandon_all(struct belay__task *task);

#endif
