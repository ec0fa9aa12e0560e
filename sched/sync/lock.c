/*
 * Mutexes and read-write locks. A mutex is a read-write lock that nobody reads.
 */
#include "sched/sync/permit.h"

static const struct belay__permit_kind owner = BELAY__PERMIT_KIND("mutex", true);
static const struct belay__permit_kind reader = BELAY__PERMIT_KIND("read lock", true);
static const struct belay__permit_kind writer = BELAY__PERMIT_KIND("write lock", true);

static const struct belay__request shared = {.needs = 1 - BELAY__EXCLUSIVE, .takes = 1};

belay_op belay_mutex_lock_op(belay_await *await, belay_mutex *mutex)
{
    return belay__permit_acquire(await, &mutex->belay__private, &owner, BELAY__REQUEST_EXCLUSIVE);
}

int belay_mutex_try_lock(belay_mutex *mutex)
{
    return belay__permit_try_acquire(&mutex->belay__private, &owner, BELAY__REQUEST_EXCLUSIVE);
}

int belay_mutex_unlock(belay_mutex *mutex)
{
    return belay__permit_release(&mutex->belay__private, __func__);
}

bool belay_mutex_is_held(const belay_mutex *mutex)
{
    return belay__permit_find_hold(&mutex->belay__private) != NULL;
}

belay_op belay_rwlock_read_op(belay_await *await, belay_rwlock *lock)
{
    return belay__permit_acquire(await, &lock->belay__private, &reader, shared);
}

belay_op belay_rwlock_write_op(belay_await *await, belay_rwlock *lock)
{
    return belay__permit_acquire(await, &lock->belay__private, &writer, BELAY__REQUEST_EXCLUSIVE);
}

int belay_rwlock_try_read(belay_rwlock *lock)
{
    return belay__permit_try_acquire(&lock->belay__private, &reader, shared);
}

int belay_rwlock_try_write(belay_rwlock *lock)
{
    return belay__permit_try_acquire(&lock->belay__private, &writer, BELAY__REQUEST_EXCLUSIVE);
}

int belay_rwlock_unlock(belay_rwlock *lock)
{
    return belay__permit_release(&lock->belay__private, __func__);
}
