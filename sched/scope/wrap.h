/*
 * The scopes that wrap one await: timeout, shield and within. They nest on their task like a stack.
 */
#ifndef BELAY_SCHED_SCOPE_WRAP_H
#define BELAY_SCHED_SCOPE_WRAP_H

#include "sched/scope/linked.h"
#include "sched/state/task.h"

/* Whether `scope` wraps an await of `frame`. */
static inline bool belay__wraps(const struct belay__scope *scope, const belay__frame *frame)
{
    return scope->frame == frame && scope->kind != BELAY__GROUP;
}

/* As belay_within_enter(). With `while_connected`, the await gives the code of the cancel. */
bool belay__within_enter(belay_await *await, belay_scope *handle, bool while_connected);

/* Ends the running task's innermost wrap. Returns `status`, or the error that absorbs a cancel. */
int belay__unwrap(struct belay__worker *worker, int status);

/* A within around the whole of the running task, in the caller's memory. It absorbs nothing. */
void belay__wrap_task(struct belay__worker *worker, struct belay__linked_scope *within,
                      belay_scope *handle);
void belay__unwrap_task(struct belay__worker *worker);

#endif
