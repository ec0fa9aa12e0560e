/*
 * A worker with nothing to run: it searches for a while, and then sleeps in its driver.
 *
 * An offer of work may be missed, and a busy worker may be stuck. So while any worker is busy and
 * any is idle, at least one idle worker is a *monitor*: it wakes every two milliseconds to scan for
 * a stuck one. When all are idle, all sleep for good.
 */
#ifndef BELAY_SCHED_BALANCE_IDLE_H
#define BELAY_SCHED_BALANCE_IDLE_H

#include "sched/state/worker.h"

/* Returns true when the worker's queue has work, or false when the runtime has finished. */
bool belay__idle(struct belay__worker *worker);

#endif
