/*
 * Short waits for another thread: the lock for critical sections of a few dozen instructions.
 */
#ifndef BELAY_SCHED_BASE_SPIN_H
#define BELAY_SCHED_BASE_SPIN_H

#include <belay/base.h>

#include "sched/base/atomics.h"
#include "sched/base/attributes.h"
#include "sched/base/checks.h"

/* Zero is unlocked. It is one `unsigned`, so public structs can reserve room for it. */
typedef ck_spinlock_fas_t belay__spinlock;

/* Some tens of nanoseconds of doing nothing. */
static inline void belay__spin_pause(void)
{
#ifdef __aarch64__
    /* ck_pr_stall() is empty here and `yield` takes no time, so waits would end as they began. */
    __asm__ volatile("isb" ::: "memory");
#else
    ck_pr_stall();
#endif
}

/*
 * One round of a wait loop; `*rounds` starts at 0. It soon gives up the CPU, since the thread that
 * is waited for may have been preempted.
 */
void belay__spin_relax(unsigned *rounds);

void belay__spin_lock_contended(belay__spinlock *lock);

/* It cannot tell by whom. */
#define belay__assert_spin_locked(lock) assert(ck_spinlock_fas_locked(lock))

static inline bool belay__spin_try_lock(belay__spinlock *lock)
{
    return ck_spinlock_fas_trylock(lock);
}

static inline void belay__spin_lock(belay__spinlock *lock)
{
    if (BELAY__UNLIKELY(!belay__spin_try_lock(lock)))
        belay__spin_lock_contended(lock);
}

void belay__spin_lock_after_pause(belay__spinlock *lock);

/*
 * For a lock that tasks take in tight loops. The loser of a clash keeps away for a microsecond or
 * two, so the winner takes it many times with the data in its own cache. Strict alternation
 * is four times slower than one worker doing it all.
 */
static inline void belay__spin_lock_patiently(belay__spinlock *lock)
{
    if (BELAY__UNLIKELY(!belay__spin_try_lock(lock)))
        belay__spin_lock_after_pause(lock);
}

static inline void belay__spin_unlock(belay__spinlock *lock)
{
    ck_spinlock_fas_unlock(lock);
}

#endif
