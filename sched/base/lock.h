/*
 * The lock of a worker: a spinlock that can be biased towards its owner.
 *
 * Everything that a worker schedules is behind this one lock, which it never holds while a task
 * runs. So any thread can visit at any moment, to wake, cancel or steal, even if the worker is
 * stuck. The price would be an atomic exchange for each spawn and turn, half of all that they cost.
 *
 * So an owner that runs many short turns with no visitors *biases* the lock, and then enters with a
 * plain store and load. This is Dekker's protocol with the whole cost of the fence moved to the
 * visitor, which *revokes* the bias: it clears `biased`, and waits for the owner to notice, as an
 * owner with short turns does within nanoseconds. If it does not, membarrier() runs the fence on
 * its behalf.
 *
 * Nobody makes a system call while holding the lock, since the kernel may then run another thread
 * for milliseconds. That goes for membarrier() too: the visitor lets go of `spin` meanwhile.
 */
#ifndef BELAY_SCHED_BASE_LOCK_H
#define BELAY_SCHED_BASE_LOCK_H

#include <stdatomic.h>

#include "sched/base/checks.h"
#include "sched/base/spin.h"

struct belay__lock {
    belay__spinlock spin; /* held by each visitor, and by the owner when there is no bias */
    atomic_bool biased;   /* set by the owner under `spin`; cleared by anyone */
    atomic_bool inside;   /* the owner has entered by the bias, or is trying to; it alone writes */
    atomic_bool noticed;  /* the owner has seen `biased` clear; it alone writes */
    atomic_bool visited;  /* set by visitors, cleared by the owner; a hint */
    _Atomic uint16_t revokers; /* visitors that have let go of `spin`; they keep a new bias out */

    /* Under `spin`. */
    bool owner_bypasses; /* it may be entering by a bias, which no visitor has finished revoking */
    bool wake_owed;      /* by the visitor to the owner: see belay__worker_end_visit() */
};

/* In a debug build, the locks that the calling thread holds. None ever holds three. */
extern _Thread_local const struct belay__lock *belay__locks_held[2];

/* For assertions. */
static inline bool belay__lock_is_held(const struct belay__lock *lock)
{
    return belay__locks_held[0] == lock || belay__locks_held[1] == lock;
}

#define belay__assert_no_worker_locked() assert(!belay__locks_held[0] && !belay__locks_held[1])

/* Replaces `before` with `after` among the locks that are held. NULL is a free place. */
BELAY__INLINE void belay__lock_track(const struct belay__lock *before,
                                     const struct belay__lock *after)
{
    (void)before, (void)after;
#ifndef NDEBUG
    assert(belay__lock_is_held(before));
    belay__locks_held[belay__locks_held[0] != before] = after;
#endif
}

/* Makes biasing possible. Call before starting threads, when it is a thousand times cheaper. */
void belay__lock_prepare_process(void);

/* Biases the lock if that is possible. The owner only, not holding it. */
void belay__lock_bias(struct belay__lock *lock);

/* For any thread but the owner. */
void belay__lock_visit(struct belay__lock *lock);

/* For a visit that can be put off. Returns false if a holder stays for a microsecond or so. */
bool belay__lock_try_visit(struct belay__lock *lock);

static inline void belay__lock_end_visit(struct belay__lock *lock)
{
    assert(!lock->wake_owed);
    belay__lock_track(lock, NULL);
    belay__spin_unlock(&lock->spin);
}

static inline bool belay__lock_is_biased(struct belay__lock *lock)
{
    return atomic_load_explicit(&lock->biased, memory_order_relaxed);
}

/* Gives up the bias, to spare the next visitor. The owner only, not holding the lock. */
static inline void belay__lock_unbias(struct belay__lock *lock)
{
    assert(!belay__lock_is_held(lock));
    /* Release pairs with owner_notices(), to show what the owner did inside. */
    atomic_store_explicit(&lock->noticed, true, memory_order_release);
    atomic_store_explicit(&lock->biased, false, memory_order_relaxed);
}

BELAY__INLINE bool belay__lock_enter_by_bias(struct belay__lock *lock)
{
    atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
    /* Pairs with the membarrier() in fence_owner(), which makes this a full fence. */
    atomic_signal_fence(memory_order_seq_cst);
    /* Relaxed: nobody has visited since the owner set this, under `spin`. */
    bool biased = belay__lock_is_biased(lock);
    atomic_signal_fence(memory_order_seq_cst);
    if (BELAY__LIKELY(biased))
        return true;
    /* The releases pair with owner_leaves() and owner_notices(). */
    atomic_store_explicit(&lock->inside, false, memory_order_release);
    atomic_store_explicit(&lock->noticed, true, memory_order_release);
    return false;
}

/* The rest are for the owner. */

BELAY__INLINE void belay__lock_enter(struct belay__lock *lock)
{
    belay__assert_no_worker_locked();
    belay__lock_track(NULL, lock);
    if (!belay__lock_enter_by_bias(lock))
        belay__spin_lock(&lock->spin);
}

BELAY__INLINE bool belay__lock_try_enter(struct belay__lock *lock)
{
    if (!belay__lock_enter_by_bias(lock) && !belay__spin_try_lock(&lock->spin))
        return false;
    assert(!belay__lock_is_held(lock));
    belay__lock_track(NULL, lock);
    return true;
}

BELAY__INLINE void belay__lock_leave(struct belay__lock *lock)
{
    belay__lock_track(lock, NULL);
    if (BELAY__LIKELY(atomic_load_explicit(&lock->inside, memory_order_relaxed)))
        /* Release pairs with owner_leaves(). */
        atomic_store_explicit(&lock->inside, false, memory_order_release);
    else
        belay__spin_unlock(&lock->spin);
}

#endif
