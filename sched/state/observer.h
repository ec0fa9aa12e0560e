/*
 * Observing a task: cancelling it alone through a scope handle, and hearing of its end.
 */
#ifndef BELAY_SCHED_STATE_OBSERVER_H
#define BELAY_SCHED_STATE_OBSERVER_H

#include <belay/group.h>

#include "sched/state/scope.h"

/* The spawner fills in all but `within`, and keeps it and `scope` until `ended` is called. */
struct belay__observer {
    belay_scope *scope; /* cancels the task, as well as its group does; may be NULL */
    bool takes_errors;  /* to the group, a failure neither fails it nor wins a race */
    /* On the task's worker, after all that the task does. No lock is held. */
    void (*ended)(struct belay__observer *observer, int status);
    struct belay__linked_scope within;
};

#endif
