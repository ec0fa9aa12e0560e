/*
 * The watchdog's two reports. No lock may be held.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_STALL_H
#define BELAY_SCHED_DIAGNOSTICS_STALL_H

#include "sched/state/worker.h"

/* Names the task that has had the worker for `ns`, unless that turn has just ended. */
void belay__report_long_turn(struct belay__worker *worker, uint64_t turn, int64_t ns);

/* Names the tasks that hold up the cancels asked from `since_ns` until `until_ns`. */
void belay__report_overdue(belay_runtime *runtime, int64_t since_ns, int64_t until_ns);

#endif
