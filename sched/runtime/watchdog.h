/*
 * The watchdog: a thread that reports turns that last too long, and cancels that go unanswered.
 *
 * It cannot be a worker, since all of those may be stuck. Under belay_run() it is the caller, which
 * would only wait otherwise. It *looks* at the workers' hints a few times in each `stall_ns`, and
 * *rests* once nothing has happened between two looks; whoever ends the quiet rings its bell.
 *
 * Cancels are not listed anywhere. Time is cut into *windows*, and each worker keeps, for each of
 * the last few, the cancels asked in it less those answered in time. When the time for a window has
 * run out and the sum over the workers has grown, some cancel is overdue, and a snapshot finds it.
 */
#ifndef BELAY_SCHED_RUNTIME_WATCHDOG_H
#define BELAY_SCHED_RUNTIME_WATCHDOG_H

#include "sched/state/worker.h"

/* Once the settings are known, and before any worker starts. */
void belay__watchdog_init(belay_runtime *runtime);

/* Has a thread of its own keep watch, if the settings ask for any. */
void belay__watchdog_start(belay_runtime *runtime);

/* Ends that thread, if there is one. */
void belay__watchdog_stop(belay_runtime *runtime);

/* Whether the caller is the watchdog. */
bool belay__watchdog_is_caller(const belay_runtime *runtime);

/*
 * Keeps watch until the runtime has finished. When it is first dismissed, it calls `dismissed` and
 * goes on, or returns if that is NULL.
 */
void belay__watchdog_watch(belay_runtime *runtime, void (*dismissed)(belay_runtime *runtime));

/* Any thread. What the caller has written is seen by the watchdog's. */
void belay__watchdog_dismiss(struct belay__watchdog *watchdog);

/* A cancel has been asked, on any thread; and a scope that was asked closes, on `worker`. */
void belay__watchdog_expect(belay_runtime *runtime, int64_t requested_ns);
void belay__watchdog_relieve(struct belay__worker *worker, int64_t requested_ns, int64_t now_ns);

#endif
