/*
 * The threads of a runtime. Each sets up its own worker and driver, so that their memory is on its
 * node, and waits until all the others have too. So either all of them start, or none.
 */
#ifndef BELAY_SCHED_RUNTIME_THREADS_H
#define BELAY_SCHED_RUNTIME_THREADS_H

#include "sched/base/condition.h"
#include "sched/state/driver.h"
#include "sched/state/runtime.h"

struct belay__start_failure {
    bool in_driver; /* so another driver may do */
    char why[384];
};

/* Returns 0; or an error, and then no thread, worker or driver is left. */
int belay__threads_start(belay_runtime *runtime, const struct belay__driver_type *driver,
                         struct belay__start_failure *failure);

/* Waits for the threads to end. Returns false, and leaves them to end alone, at the deadline. */
bool belay__threads_join(belay_runtime *runtime, int64_t deadline_ns);

/* Frees what is left of the threads and their workers, once nothing refers to the runtime. */
void belay__threads_free(belay_runtime *runtime);

/* A helper thread's first call. It inherited one worker's CPU, and takes all of the runtime's. */
void belay__thread_become_helper(const belay_runtime *runtime, const char *name);

#endif
