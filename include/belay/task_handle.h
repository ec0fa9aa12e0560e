/**
 * @file
 * Task handles: waiting for one task or cancelling it, from another task or from a plain thread.
 *
 *     BELAY_CHECK(belay_spawn_task(&self->group, &self->task, fetch, .key = self->key));
 *     BELAY_DEFER(belay_task_release(self->task));
 *     ...
 *     BELAY_CATCH(self->status, belay_task_wait(self->task));
 *
 * The task's error belongs to its handle, and not to its group or the error hook. If nobody has
 * collected it when the task has ended and the last reference is given up, the hook gets it then. A
 * handle may outlive its runtime.
 */
#ifndef BELAY_TASK_HANDLE_H
#define BELAY_TASK_HANDLE_H

#include <belay/group.h>
#include <belay/runtime.h>

BELAY_EXTERN_C_BEGIN

/** A counted handle to a task. */
typedef struct belay_task belay_task;

/**
 * `belay_spawn_task(group, &handle, task, ...)`: as belay_spawn(), and stores a handle on success.
 *
 * The group still cancels and joins the child. It takes no notice if the child fails or is
 * cancelled through its handle.
 */
#define belay_spawn_task(in, out, ...) \
    belay_spawn_with((.group = (in), .handle = (out)), __VA_ARGS__)

/**
 * `belay_submit(runtime, &handle, task, ...)`: as belay_runtime_spawn(), and stores a handle on
 * success. Callable from any thread.
 */
#define belay_submit(on, out, ...) belay_spawn_with((.runtime = (on), .handle = (out)), __VA_ARGS__)

/**
 * Operation: waits for the task to end, and gives its value or error, or -ECANCELED if it was
 * cancelled.
 *
 * A checkpoint. Cancelling the wait leaves the task running. Any number may wait, any number of
 * times; each needs a reference that lasts until its await ends.
 */
#define belay_task_wait(task) belay_task_wait_op(BELAY_AWAITING, task)
/** The function behind belay_task_wait(). */
BELAY_API belay_op belay_task_wait_op(belay_await *await, belay_task *task) BELAY_MUST_USE;

/**
 * As belay_task_wait(), for a plain thread.
 *
 * Gives 0 once the task has ended, and stores what belay_task_wait() would give in `*status`; with
 * a NULL `status` it collects nothing. Gives -ETIMEDOUT after `limit_ns`, which may be
 * BELAY_FOREVER, and the task runs on. A limit of 0 only asks, and suits any thread; any other
 * gives -EDEADLK on a worker.
 */
BELAY_API int belay_task_wait_blocking(belay_task *task, int64_t limit_ns,
                                       int *status) BELAY_MUST_USE;

/** Cancels the task and all that it started, without waiting. Callable from any thread. */
BELAY_API void belay_task_cancel(belay_task *task);

/**
 * The scope that belay_task_cancel() cancels, for a deadline, a code or a grace period.
 *
 * It lasts as long as the caller's reference to the task.
 */
BELAY_API belay_scope *belay_task_scope(belay_task *task);

/** Adds a reference and returns `task`. Callable from any thread. */
BELAY_API belay_task *belay_task_retain(belay_task *task);

/** Gives up a reference, which cancels nothing. NULL is allowed. Callable from any thread. */
BELAY_API void belay_task_release(belay_task *task);

BELAY_EXTERN_C_END

#endif
