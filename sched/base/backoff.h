/*
 * Exponential back-off: the pauses between tries of something that no event announces.
 */
#ifndef BELAY_SCHED_BASE_BACKOFF_H
#define BELAY_SCHED_BASE_BACKOFF_H

#include <stdint.h>

/* Returns the pause that follows one of `last_ns`, or the first pause if that is 0. */
static inline int64_t belay__backoff(int64_t last_ns, int64_t first_ns, int64_t longest_ns)
{
    if (last_ns == 0)
        return first_ns < longest_ns ? first_ns : longest_ns;
    return last_ns > longest_ns / 2 ? longest_ns : 2 * last_ns;
}

#endif
