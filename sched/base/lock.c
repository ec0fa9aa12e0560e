#include "sched/base/lock.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sched/base/clock.h"

/* A thousand times as long as a processor keeps a store to itself. */
#define SETTLE_NS BELAY_MS(1)

/* About a microsecond: a third of what the system call would cost. */
enum { NOTICE_ROUNDS = 48 };

static atomic_bool can_bias; /* a hint: set by register_process(), cleared by outwait_owner() */

_Thread_local const struct belay__lock *belay__locks_held[2];

const char *belay__rule_off;

static int membarrier(int command)
{
    return (int)syscall(SYS_membarrier, command, 0, 0);
}

static void register_process(void)
{
    can_bias = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0;
}

void belay__lock_prepare_process(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_process);
}

void belay__lock_bias(struct belay__lock *lock)
{
    if (!atomic_load_explicit(&can_bias, memory_order_relaxed) ||
        !belay__spin_try_lock(&lock->spin))
        return;
    /* Relaxed: visitors read these only under `spin`. */
    atomic_store_explicit(&lock->noticed, false, memory_order_relaxed);
    atomic_store_explicit(&lock->biased, true, memory_order_relaxed);
    belay__spin_unlock(&lock->spin);
}

/*
 * Stands in for a membarrier() that a filter has begun to refuse. An owner that still saw the bias
 * had stored `inside` already, so it is enough to wait until that store must have arrived. No lock
 * is biased again, so this happens once for each.
 */
static void outwait_owner(struct belay__lock *lock)
{
    can_bias = false;
    /* Sequentially consistent, so that the owner can see it before the time starts. */
    atomic_store(&lock->biased, false);

    int64_t until_ns = belay__real_now() + SETTLE_NS;
    for (unsigned rounds = 0; belay__real_now() < until_ns;)
        belay__spin_relax(&rounds);
}

/* The acquires pair with the owner's stores to `noticed` and `inside`, in lock.h. */
BELAY__COLD static void revoke_bias(struct belay__lock *lock)
{
    /* Relaxed: the owner either says that it has seen this, or is made to by membarrier(). */
    atomic_store_explicit(&lock->biased, false, memory_order_relaxed);
    for (unsigned rounds = 0; rounds < NOTICE_ROUNDS; belay__spin_relax(&rounds))
        if (atomic_load_explicit(&lock->noticed, memory_order_acquire))
            return;
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
        outwait_owner(lock);
    /* The owner now either sees the bias gone, or is seen to be inside. */
    for (unsigned rounds = 0; atomic_load_explicit(&lock->inside, memory_order_acquire);)
        belay__spin_relax(&rounds);
}

BELAY__NOINLINE void belay__lock_visit(struct belay__lock *lock)
{
    belay__lock_track(NULL, lock);
    belay__spin_lock(&lock->spin);
    atomic_store_explicit(&lock->visited, true, memory_order_relaxed);
    /* Acquire pairs with belay__lock_unbias(). */
    if (BELAY__UNLIKELY(atomic_load_explicit(&lock->biased, memory_order_acquire)))
        revoke_bias(lock);
}
