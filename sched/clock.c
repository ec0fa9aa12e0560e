#include "sched/clock.h"

#include "sched/test/simulation.h"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * BELAY_SEC(1) + now.tv_nsec;
}

int64_t belay_now(void)
{
    struct belay__simulation *simulation = belay__simulation_here();

    return BELAY__UNLIKELY(simulation) ? belay__simulation_now(simulation)
                                       : read_clock(CLOCK_MONOTONIC);
}

int64_t belay__now_roughly(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}
