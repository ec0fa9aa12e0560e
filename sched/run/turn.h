/*
 * Giving tasks their turns: loop.c picks each and puts it away, and turn.c is the turn itself.
 */
#ifndef BELAY_SCHED_RUN_TURN_H
#define BELAY_SCHED_RUN_TURN_H

#include "sched/state/worker.h"

/* Runs tasks until the runtime has none left. */
void belay__worker_run(struct belay__worker *worker);

/*
 * Gives turns to the members of a shard for as long as they are next anyway, from inside the turn
 * of the task that is joining them. The caller holds the worker's lock.
 */
void belay__run_children_inline(struct belay__worker *worker, struct belay__shard *shard);

/* Returns true if the task has ended. If not, its `awaiting` says how to put it away. No lock. */
bool belay__run_turn(struct belay__worker *worker, struct belay__tcb *task);

/* Frees a task's extension, and what that refers to. */
void belay__task_free_extension(struct belay__tcb *task);

#endif
