/*
 * Observing a task: cancelling it alone through a scope handle, and hearing of its end.
 */
#ifndef BELAY_SCHED_STATE_OBSERVER_H
#define BELAY_SCHED_STATE_OBSERVER_H

#include <belay/group.h>

#include "sched/scope/linked.h"

/* The spawner fills in all but `within`, and keeps it and `scope` until `ended` is called. */
struct belay__observer {
    belay_scope *scope; /* cancels the task, as well as its group does; may be NULL */
    bool takes_errors;  /* to the group, a failure neither fails it nor wins a race */
    /* On the task's worker, after all that the task does. No lock is held. */
    void (*ended)(struct belay__observer *observer, int status);
    struct belay__linked_scope within;
};

/* As belay__spawn() and belay__runtime_spawn(). After an error, `ended` is never called. */
int belay__spawn_observed(belay_group *group, void *self, struct belay__observer *observer);
int belay__runtime_spawn_observed(belay_runtime *runtime, void *self,
                                  struct belay__observer *observer);

#endif
