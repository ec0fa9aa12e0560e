#include "sched/base/clock.h"

#include "sched/base/libc.h"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * BELAY_SEC(1) + now.tv_nsec;
}

int64_t belay__real_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t belay__now_roughly(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

/*
 * ThreadSanitizer puts off a signal's handler until the thread makes a call that it knows. It may
 * not know sem_clockwait(), but does know sem_wait() and the clock.
 */
bool belay__sem_wait_until(sem_t *semaphore, int64_t deadline_ns)
{
    struct timespec until = belay__timespec(deadline_ns > 0 ? deadline_ns : 0);

    while (deadline_ns == BELAY_FOREVER ? sem_wait(semaphore)
                                        : sem_clockwait(semaphore, CLOCK_MONOTONIC, &until))
        if (belay__real_now() >= deadline_ns)
            return false;
    return true;
}
