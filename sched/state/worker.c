/*
 * What any code may ask about the worker that it runs on.
 */
#include "sched/state/worker.h"

#include "sched/base/clock.h"

_Thread_local struct belay__worker *belay__this_worker;
struct belay__pending_walks belay__pending_walks;

int64_t belay_now(void)
{
    struct belay__worker *worker = belay__this_worker;

    if (BELAY__UNLIKELY(worker && worker->simulation))
        return belay__simulation_now(worker->simulation);
    return belay__real_now();
}

void *belay__alloc(size_t size)
{
    return belay__pool_alloc(&belay__this_worker->pool, size);
}

void belay__free(void *block, size_t size)
{
    belay__pool_free(&belay__this_worker->pool, block, size);
}

struct belay__driver *belay__driver_here(void)
{
    return belay__this_worker ? belay__this_worker->driver : NULL;
}

struct belay__driver *belay__driver_of(unsigned worker)
{
    return belay__this_worker->runtime->workers[worker]->driver;
}

belay_runtime *belay_runtime_current(void)
{
    return belay__this_worker ? belay__this_worker->runtime : NULL;
}

int belay_worker_index(void)
{
    return belay__this_worker ? belay__this_worker->index : -1;
}

unsigned belay_worker_count(void)
{
    return belay__this_worker ? belay__this_worker->runtime->plan.workers : 0;
}
