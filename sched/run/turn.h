/*
 * One turn of a task: settling what it waited for, running its frames, and seeing to its end.
 */
#ifndef BELAY_SCHED_RUN_TURN_H
#define BELAY_SCHED_RUN_TURN_H

#include "sched/state/worker.h"

/* Gives true if the task has ended. If not, its `awaiting` says how to put it away. No lock. */
bool belay__run_turn(struct belay__worker *worker, struct belay__tcb *task);

#endif
