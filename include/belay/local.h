/**
 * @file
 * Task-local values, such as a request's id. A child starts with the values of its spawner.
 */
#ifndef BELAY_LOCAL_H
#define BELAY_LOCAL_H

#include <belay/base.h>

BELAY_EXTERN_C_BEGIN

/** A key. Define one as a static constant; its address is its identity. */
typedef struct belay_local {
    /** Frees a value, other than NULL, once no task can see it, on any worker. May be NULL. */
    void (*dispose)(void *value);
} belay_local;

/**
 * Sets the value for the running task and the tasks that it spawns from now on.
 *
 * Gives 0; or -ENOMEM, or -EPERM outside a task, and then the caller keeps `value`.
 */
BELAY_API int belay_local_set(const belay_local *key, void *value) BELAY_MUST_USE;

/** The running task's value, or NULL. */
BELAY_API void *belay_local_get(const belay_local *key);

BELAY_EXTERN_C_END

#endif
