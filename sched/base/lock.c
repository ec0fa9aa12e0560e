#include "sched/base/lock.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sched/base/clock.h"

/* A thousand times as long as a processor keeps a store to itself. */
#define SETTLE_NS BELAY_MS(1)

/* About a microsecond: a third of what the system call would cost. */
enum { BRIEF_ROUNDS = 48 };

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
    if (!belay__relaxed(lock->revokers)) {
        lock->owner_bypasses = true;
        /* Relaxed: `spin` shows these to visitors. */
        atomic_store_explicit(&lock->noticed, false, memory_order_relaxed);
        atomic_store_explicit(&lock->biased, true, memory_order_relaxed);
    }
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

/* Afterwards the owner either sees the bias gone, or is seen to be inside. */
static void fence_owner(struct belay__lock *lock)
{
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
        outwait_owner(lock);
}

/* The acquires in these two pair with the owner's stores, in lock.h. */
static bool owner_notices(struct belay__lock *lock)
{
    return atomic_load_explicit(&lock->noticed, memory_order_acquire);
}

static bool owner_leaves(struct belay__lock *lock)
{
    return !atomic_load_explicit(&lock->inside, memory_order_acquire);
}

static bool takes_spin(struct belay__lock *lock)
{
    return !ck_spinlock_fas_locked(&lock->spin) && belay__spin_try_lock(&lock->spin);
}

enum patience { BRIEFLY, FOR_EVER };

/* Returns whether it happened. */
static bool wait_until(bool (*happens)(struct belay__lock *), struct belay__lock *lock,
                       enum patience patience)
{
    for (unsigned rounds = 0; !happens(lock); belay__spin_relax(&rounds))
        if (patience == BRIEFLY && rounds == BRIEF_ROUNDS)
            return false;
    return true;
}

/* Lets go of `spin` for the system call. Returns whether it has got that back. */
static bool fence_without_spin(struct belay__lock *lock, enum patience patience)
{
    /* Relaxed: `spin` orders both changes, unless the visitor gives up and so relies on nothing. */
    atomic_fetch_add_explicit(&lock->revokers, 1, memory_order_relaxed);
    belay__spin_unlock(&lock->spin);
    fence_owner(lock);
    bool is_back = wait_until(takes_spin, lock, patience);
    atomic_fetch_sub_explicit(&lock->revokers, 1, memory_order_relaxed);
    return is_back;
}

/* `spin` is held. Returns true with it held again, or false without it if patience ran out. */
BELAY__COLD static bool revoke_bias(struct belay__lock *lock, enum patience patience)
{
    /* Relaxed: the owner either says that it has seen this, or is made to by the fence. */
    atomic_store_explicit(&lock->biased, false, memory_order_relaxed);
    if (!wait_until(owner_notices, lock, BRIEFLY)) {
        if (!fence_without_spin(lock, patience))
            return false;
        /* Under `spin`, or an owner that leaves could enter again, and so starve the visitor. */
        if (!wait_until(owner_leaves, lock, patience)) {
            belay__spin_unlock(&lock->spin);
            return false;
        }
    }
    lock->owner_bypasses = false;
    return true;
}

/* `spin` is held. Returns whether the visit has begun; if not, `spin` has been released. */
static inline bool begin_visit(struct belay__lock *lock, enum patience patience)
{
    atomic_store_explicit(&lock->visited, true, memory_order_relaxed);
    if (BELAY__UNLIKELY(lock->owner_bypasses) && !revoke_bias(lock, patience))
        return false;
    belay__lock_track(NULL, lock);
    return true;
}

BELAY__NOINLINE void belay__lock_visit(struct belay__lock *lock)
{
    belay__spin_lock(&lock->spin);
    begin_visit(lock, FOR_EVER);
}

BELAY__NOINLINE bool belay__lock_try_visit(struct belay__lock *lock)
{
    return wait_until(takes_spin, lock, BRIEFLY) && begin_visit(lock, BRIEFLY);
}
