/*
 * The timeline. While it is on, a worker ticks after every turn, and each tick ends a *slice*. So
 * the loop that gives turns has no code for it.
 *
 * These are for the calling worker, while the timeline is on.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_TIMELINE_H
#define BELAY_SCHED_DIAGNOSTICS_TIMELINE_H

#include "sched/state/worker.h"

void belay__timeline_theft(struct belay__worker *thief, struct belay__worker *victim, size_t tasks);

/* A cancel that has been answered. */
void belay__timeline_cancel(struct belay__worker *worker, const struct belay__scope *scope,
                            int64_t latency_ns);

#endif
