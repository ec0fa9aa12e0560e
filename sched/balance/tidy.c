#include "sched/balance/tidy.h"

#include <sys/param.h>

#include "sched/base/heap.h"
#include "sched/ready/unpark.h"

enum {
    BLOCKS_WORTH_A_WAKE = 16,
    REMIND_AFTER_NS = 200 * 1000 * 1000,
    BUSY_NS_PER_SLICE = 1000 * 1000,
    MOST_SLICES = 4,
};

/* A sleeping owner would never notice its returned blocks. Returns when this is next due. */
static int64_t remind_owners(struct belay__worker *worker, int64_t now_ns)
{
    belay_runtime *runtime = worker->runtime;

    if (worker->pool.sent_away < BLOCKS_WORTH_A_WAKE)
        return BELAY_FOREVER;
    if (!worker->tidy.remind_ns)
        worker->tidy.remind_ns = now_ns + REMIND_AFTER_NS;
    if (now_ns < worker->tidy.remind_ns)
        return worker->tidy.remind_ns;

    bool missed = false;
    for (unsigned i = 0; i < runtime->plan.workers; i++) {
        struct belay__worker *owner = runtime->workers[i];

        if (belay__pool_has_returns(&owner->pool) && !belay__try_unpark(owner))
            missed |= belay__worker_sleeps(owner);
    }
    if (missed)
        return worker->tidy.remind_ns = now_ns + REMIND_AFTER_NS;
    worker->tidy.remind_ns = 0;
    worker->pool.sent_away = 0;
    return BELAY_FOREVER;
}

int64_t belay__tidy_memory(struct belay__worker *worker, int64_t now_ns)
{
    int64_t remind_ns = remind_owners(worker, now_ns);
    int64_t pool_ns = belay__pool_tidy(&worker->pool, now_ns);
    int64_t heap_ns = belay__heap_tidy(now_ns);

    return MIN(remind_ns, MIN(pool_ns, heap_ns));
}

BELAY__NOINLINE void belay__tidy_memory_busily(struct belay__worker *worker, int64_t now_ns)
{
    int64_t slices = MIN((now_ns - worker->tidy.last_ns) / BUSY_NS_PER_SLICE, MOST_SLICES);

    worker->tidy.last_ns = now_ns;
    worker->pool.stirred = true;
    while (belay__tidy_memory(worker, now_ns) <= now_ns && --slices > 0)
        ;
}
