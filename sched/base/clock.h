/*
 * Times as the C library takes them.
 */
#ifndef BELAY_SCHED_BASE_CLOCK_H
#define BELAY_SCHED_BASE_CLOCK_H

#include <semaphore.h>
#include <time.h>

#include <belay/time.h>

/* `ns` is not negative. */
static inline struct timespec belay__timespec(int64_t ns)
{
    return (struct timespec){ns / BELAY_SEC(1), ns % BELAY_SEC(1)};
}

/* Takes from a semaphore, through any signals. Returns false at the deadline. Not on a worker. */
bool belay__sem_wait_until(sem_t *semaphore, int64_t deadline_ns);

/* The real clock, even in a simulation. */
int64_t belay__real_now(void);

/* How far belay__now_roughly() may lag: two kernel ticks at the slowest rate. */
enum { BELAY__ROUGHNESS_NS = 20000000 };

/* The clock as of the kernel's last tick, at a quarter of the cost. */
int64_t belay__now_roughly(void);

#endif
