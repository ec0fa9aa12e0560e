#include <belay/time.h>

#include <time.h>

#include "sched/test/simulation.h"

int64_t belay_now(void)
{
    struct belay__simulation *simulation = belay__simulation_here();
    struct timespec now;

    if (BELAY__UNLIKELY(simulation))
        return belay__simulation_now(simulation);
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
