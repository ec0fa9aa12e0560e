/*
 * A worker's share of giving memory back: its own pool, and what it has freed into others.
 */
#ifndef BELAY_SCHED_BALANCE_TIDY_H
#define BELAY_SCHED_BALANCE_TIDY_H

#include "sched/state/worker.h"

/* Does one slice. Returns when the next is due, or BELAY_FOREVER. */
int64_t belay__tidy_memory(struct belay__worker *worker, int64_t now_ns);

/* For a worker that has run tasks since its last call: a few slices if that was long ago. */
void belay__tidy_memory_busily(struct belay__worker *worker, int64_t now_ns);

#endif
