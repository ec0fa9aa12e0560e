/*
 * The blocking pool of a runtime: a queue of jobs, and the threads (*helpers*) that run them.
 *
 *   QUEUED -> RUNNING -> DONE      the task frees the job
 *   QUEUED -> DONE                 withdrawn, or no thread could start; likewise
 *   QUEUED or RUNNING, no wait     left behind or detached; its helper frees it
 *
 * While more jobs run than there are CPUs, one more thread, the *supervisor*, reviews them: see
 * crowding.h. It also starts the helpers that a demoted one would, since they would inherit that.
 *
 * Each helper holds a reference to the runtime, so one that outlasts a stop still has its pool.
 */
#ifndef BELAY_SCHED_RUNTIME_BLOCKING_H
#define BELAY_SCHED_RUNTIME_BLOCKING_H

#include "sched/state/runtime.h"

void belay__blocking_init(struct belay__blocking *pool);

/* Whether the caller is one of this runtime's helpers. */
bool belay__blocking_is_helper(const belay_runtime *runtime);

/*
 * Queues a job that nobody waits for. From a worker or a helper, with no lock held. `dispose` gets
 * its status, or the error that kept it from running, perhaps before this returns.
 */
void belay__blocking_detach(belay_runtime *runtime, const char *name,
                            int (*function)(void *context), void *context,
                            void (*dispose)(void *context, int status));

/*
 * Operation: a job that always runs, such as a close, and uses nothing of the frame's. A cancel
 * waits for it unless it must queue for a thread; then the await gives 0, and any error goes to the
 * error hook. Without memory or any thread, it runs on the caller.
 */
belay_op belay__blocking_cleanup_op(belay_await *await, const char *name,
                                    int (*function)(void *context), void *context) BELAY_MUST_USE;

/* Ends the helpers. Returns false, having named the jobs, if some still run at the deadline. */
bool belay__blocking_stop(belay_runtime *runtime, int64_t deadline_ns);

#endif
