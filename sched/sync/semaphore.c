/*
 * Semaphores. The queue's count is that of the free permits.
 */
#include "sched/sync/permit.h"

static const struct belay__permit_kind permits = BELAY__PERMIT_KIND("semaphore", false);

static struct belay__request request_for(unsigned count)
{
    return (struct belay__request){.needs = count, .takes = count};
}

void belay_semaphore_add(belay_semaphore *semaphore, unsigned count)
{
    belay__sync_give(&semaphore->belay__private, count);
}

belay_op belay_semaphore_acquire_op(belay_await *await, belay_semaphore *semaphore, unsigned count)
{
    return belay__permit_acquire(await, &semaphore->belay__private, &permits, request_for(count));
}

int belay_semaphore_try_acquire(belay_semaphore *semaphore, unsigned count)
{
    return belay__permit_try_acquire(&semaphore->belay__private, &permits, request_for(count));
}

int belay_semaphore_release(belay_semaphore *semaphore)
{
    return belay__permit_release(&semaphore->belay__private, __func__);
}

int belay_semaphore_forget(belay_semaphore *semaphore)
{
    struct belay__permit *permit = belay__permit_end(&semaphore->belay__private, __func__);

    if (!permit)
        return -EPERM;
    belay__permit_free(permit);
    return 0;
}

uint64_t belay_semaphore_available(belay_semaphore *semaphore)
{
    belay__sync *sync = &semaphore->belay__private;

    belay__sync_lock(sync);
    belay__sync_settle(sync);
    int64_t available = sync->queue.available;
    belay__sync_unlock(sync);
    return (uint64_t)available;
}
