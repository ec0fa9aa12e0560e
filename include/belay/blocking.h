/**
 * @file
 * The blocking pool: threads for calls that would hold up a worker.
 *
 * A job is a plain function that gives a status. Jobs start in order, on at most `blocking_threads`
 * threads (see belay_config), which start on demand and end after ten idle seconds.
 *
 * A cancel withdraws a job that has not started. It cannot stop one that has, but that job can ask
 * belay_job_is_cancelled().
 */
#ifndef BELAY_BLOCKING_H
#define BELAY_BLOCKING_H

#include <belay/task.h>

BELAY_EXTERN_C_BEGIN

/** @cond */
/* Only the address of a pointer compiles, so the pointer itself is never taken for it. */
#define BELAY__OWNER(owner) ((void)sizeof(&**(owner)), (owner))
/** @endcond */

/**
 * Operation: runs `int function(void *context)` on the pool, and gives its status.
 *
 * `context` may point into the frame, since a job that has started is always waited for, through
 * cancels and drops too. A checkpoint. Gives -ENOMEM, or -EAGAIN if the pool has no thread and
 * cannot start one; then the job did not run.
 */
#define belay_blocking(function, context) \
    belay_blocking_op(BELAY_AWAITING, #function, function, context)
/** The function behind belay_blocking(). `name` is for reports, and must be constant. */
BELAY_API belay_op belay_blocking_op(belay_await *await, const char *name,
                                     int (*function)(void *context), void *context) BELAY_MUST_USE;

/**
 * Operation: as belay_blocking(), for a job that uses nothing of the frame's and so can be left
 * behind.
 *
 * `owner` is the address of the frame's pointer to the job's context, which is on the heap. A
 * cancel while the job runs ends the await at once and sets that pointer to NULL. When the job
 * returns, its thread calls `void dispose(void *context, int status)`, perhaps after the runtime
 * has stopped. In every other case the context stays with the caller.
 *
 *     self->query = query_new(text);
 *     BELAY_DEFER(query_free(self->query));
 *     BELAY_AWAIT(belay_blocking_owned(run_query, &self->query, dispose_of_query));
 */
#define belay_blocking_owned(function, owner, dispose) \
    belay_blocking_owned_op(BELAY_AWAITING, #function, function, BELAY__OWNER(owner), dispose)
/** The function behind belay_blocking_owned(). */
BELAY_API belay_op belay_blocking_owned_op(belay_await *await, const char *name,
                                           int (*function)(void *context), void *owner,
                                           void (*dispose)(void *context,
                                                           int status)) BELAY_MUST_USE;

/**
 * For a running job: whether its await has been cancelled. False on any other thread.
 *
 * A job that gives up for that reason returns BELAY_CANCELLED.
 */
BELAY_API bool belay_job_is_cancelled(void);

BELAY_EXTERN_C_END

#endif
