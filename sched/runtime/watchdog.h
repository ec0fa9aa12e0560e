/*
 * The watchdog: a thread that reports turns that last too long, and cancels that go unanswered.
 *
 * It cannot be a worker, since all of those may be stuck. Under belay_run() it is the caller, which
 * would only wait otherwise. It checks the workers' hints a few times in each `stall_ns`, and
 * sleeps once nothing has happened between two checks; the next worker to become busy wakes it.
 *
 * Cancels are not listed anywhere. Time is cut into *windows*, and each worker keeps, for each of
 * the last few, the cancels noticed in it less those answered in time. When the time for a window
 * has run out and the sum over the workers has grown, some cancel is overdue, and a snapshot finds
 * it.
 */
#ifndef BELAY_SCHED_RUNTIME_WATCHDOG_H
#define BELAY_SCHED_RUNTIME_WATCHDOG_H

#include "sched/state/worker.h"

/* Once the settings are known, and before any worker starts. */
void belay__watchdog_init(belay_runtime *runtime);

/* Runs the watchdog on a thread of its own, unless the settings turn both reports off. */
void belay__watchdog_start(belay_runtime *runtime);

/* Ends that thread, if there is one. */
void belay__watchdog_stop(belay_runtime *runtime);

/* Whether the caller is the watchdog. */
bool belay__watchdog_is_caller(const belay_runtime *runtime);

/*
 * Runs the watchdog here until the runtime has finished. When it is first dismissed, it calls
 * `dismissed` and goes on, or returns if that is NULL.
 */
void belay__watchdog_run(belay_runtime *runtime, void (*dismissed)(belay_runtime *runtime));

/* Any thread. The watchdog will see all that the caller has written. */
void belay__watchdog_dismiss(struct belay__watchdog *watchdog);

/* A cancel has been requested, on any thread; and it has been answered, on `worker`. */
void belay__watchdog_count_request(belay_runtime *runtime, int64_t noticed_ns);
void belay__watchdog_count_answer(struct belay__worker *worker, int64_t noticed_ns, int64_t now_ns);

#endif
