/*
 * The options that a group keeps from one join to the next.
 *
 * In the belay_group they would cost every frame that has one the time to zero them. So they are on
 * a stack in the extension of the owner's task, until the owner ends. Only that task touches them.
 */
#ifndef BELAY_SCHED_RUN_GROUP_OPTIONS_H
#define BELAY_SCHED_RUN_GROUP_OPTIONS_H

#include <belay/group.h>

#include "sched/state/worker.h"

/* Sets the options of a group of the running frame. Returns 0 or -ENOMEM. */
int belay__group_options_keep(struct belay__worker *worker, belay_group *group,
                              const belay_group_options *options);

/* The options of a group of the running frame, or NULL if there was no memory to keep them. */
const belay_group_options *belay__group_options_of(struct belay__tcb *task,
                                                   const belay_group *group);

/* Frees the options of the groups of the task's newest frame, which is ending. */
void belay__group_options_forget(struct belay__extension *extension, const belay__frame *frame);

#endif
