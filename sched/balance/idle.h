/*
 * A worker with nothing to run: it searches for a while, and then sleeps in its driver.
 *
 * An offer of work may be missed, a busy worker may be stuck, and one that should wake may not get
 * its CPU. So while any worker is awake, two idle ones, if there are two, are *monitors*: they wake
 * every two milliseconds to scan for a stuck one. When all are idle, all sleep for good, except
 * that the last two also wake just after the first timer of any other is due.
 */
#ifndef BELAY_SCHED_BALANCE_IDLE_H
#define BELAY_SCHED_BALANCE_IDLE_H

#include "sched/state/worker.h"

/* Returns true when the worker's queue has work, or false when the runtime has finished. */
bool belay__idle(struct belay__worker *worker);

#endif
