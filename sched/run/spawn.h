/*
 * Starting a task.
 */
#ifndef BELAY_SCHED_RUN_SPAWN_H
#define BELAY_SCHED_RUN_SPAWN_H

#include "sched/run/group.h"
#include "sched/state/observer.h"

/* A spawn under way. The caller fills in the first three; the observer and `done` may be NULL. */
struct belay__spawn {
    struct belay__tcb *task;
    struct belay__observer *observer;
    void (*done)(struct belay__observer *observer, int status); /* after an error, nothing ran */
    struct belay__group *group;
    bool referenced; /* it has an outsider's reference to the group */
    bool pinned;
    unsigned worker;
};

/* Returns 0, an error, or BELAY__PENDING. It waits for a place only if `await` is not NULL. */
int belay__spawn(belay_await *await, struct belay__spawn *spawn,
                 const belay_spawn_options *options);

/* Starts the task, which has its place, if `status` is 0; or else frees it. Returns the result. */
int belay__spawn_conclude(struct belay__spawn *spawn, int status);

/* belay__spawn() with no waiting. After an error, the observer's `ended` is never called. */
int belay__spawn_observed(void *self, const belay_spawn_options *options,
                          struct belay__observer *observer);

/* Returns 0 with a place; BELAY__PENDING in line, and then it concludes the spawn; or an error. */
int belay__limit_wait(belay_await *await, const struct belay__spawn *spawn);

#endif
