/*
 * Timed waits on condition variables.
 */
#ifndef BELAY_SCHED_BASE_CONDITION_H
#define BELAY_SCHED_BASE_CONDITION_H

#include <pthread.h>

#include "sched/base/clock.h"
#include "sched/base/libc.h"

/* Returns false at the deadline. It names the clock, so the variable needs no attributes. */
static inline bool belay__cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock,
                                          int64_t deadline_ns)
{
    struct timespec until = belay__timespec(deadline_ns);

    return pthread_cond_clockwait(cond, lock, CLOCK_MONOTONIC, &until) == 0;
}

#endif
