/**
 * @file
 * Starting and stopping a runtime. A process may have several.
 */
#ifndef BELAY_RUNTIME_H
#define BELAY_RUNTIME_H

#include <belay/config.h>
#include <belay/spawn.h>
#include <belay/time.h>

BELAY_EXTERN_C_BEGIN

/** A set of workers. */
typedef struct belay_runtime belay_runtime;

/**
 * `belay_run(config, task, ...)` starts a runtime, runs one task, and stops the runtime.
 *
 * `config` may be NULL. The calling thread only watches for stalls. Gives the task's status, or the
 * error of belay_runtime_start(). Blocking jobs that were left behind get 250 ms more, and are then
 * named to the error hook. Closed connections are waited for while their peers keep reading.
 */
#define belay_run(config, ...) \
    belay_run_frame(BELAY__NEW_TASK(__VA_ARGS__), config, sizeof(belay_config))
/** The function behind belay_run(). It consumes `frame`, and returns -ENOMEM for NULL. */
BELAY_API int belay_run_frame(void *frame, const belay_config *config, size_t config_size);

/** The function behind belay_runtime_start(). */
BELAY_API int belay_runtime_start_sized(belay_runtime **runtime, const belay_config *config,
                                        size_t config_size) BELAY_MUST_USE;

/**
 * Starts a runtime on threads of its own, and returns at once. `config` may be NULL.
 *
 * Gives 0, or an error whose cause is told to the error hook; then nothing is left behind.
 */
BELAY_MUST_USE static inline int belay_runtime_start(belay_runtime **runtime,
                                                     const belay_config *config)
{
    return belay_runtime_start_sized(runtime, config, sizeof *config);
}

/**
 * `belay_runtime_spawn(runtime, task, ...)` starts a task that only shutdown cancels.
 *
 * Its error goes to the error hook. Callable from any thread. Gives 0; or, with nothing run,
 * -ENOMEM, or -ESHUTDOWN if the runtime is stopping.
 */
#define belay_runtime_spawn(on, ...) belay_spawn_with((.runtime = (on)), __VA_ARGS__)

/**
 * Cancels every task, waits for them, and frees the runtime.
 *
 * Tasks that remain after `limit_ns` (which may be BELAY_FOREVER) are dropped. Gives 0; or
 * -ETIMEDOUT if even that did not end them, because one is still running or has lent out its
 * memory, or if a blocking job is still running, which is named to the error hook. The runtime then
 * frees itself when they do end. Within the limit it also waits for closed connections whose peers
 * keep reading. Gives -EDEADLK, and does nothing, on one of its own threads.
 */
BELAY_API int belay_runtime_stop(belay_runtime *runtime, int64_t limit_ns);

/** The runtime of the calling worker, or NULL on any other thread. */
BELAY_API belay_runtime *belay_runtime_current(void);

/** Which worker is running the caller, from 0, or -1 on any other thread. */
BELAY_API int belay_worker_index(void);

/** How many workers the caller's runtime has, or 0 on any other thread. */
BELAY_API unsigned belay_worker_count(void);

BELAY_EXTERN_C_END

#endif
