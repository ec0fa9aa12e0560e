/*
 * The threads of a runtime. Each sets up its own worker and driver, so that their memory is on its
 * node, and waits until all the others have too. So either all of them start, or none.
 */
#ifndef BELAY_SCHED_RUNTIME_THREADS_H
#define BELAY_SCHED_RUNTIME_THREADS_H

#include "sched/base/clock.h"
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

/* Returns false at the deadline. It names the clock, so the variable needs no attributes. */
static inline bool belay__cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock,
                                          int64_t deadline_ns)
{
    struct timespec until = belay__timespec(deadline_ns);

    return pthread_cond_clockwait(cond, lock, CLOCK_MONOTONIC, &until) == 0;
}

#endif
