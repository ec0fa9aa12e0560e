/*
 * Times as the C library takes them.
 */
#ifndef BELAY_SCHED_CLOCK_H
#define BELAY_SCHED_CLOCK_H

#include <time.h>

#include <belay/time.h>

/* `ns` is not negative. */
static inline struct timespec belay__timespec(int64_t ns)
{
    return (struct timespec){ns / BELAY_SEC(1), ns % BELAY_SEC(1)};
}

#endif
