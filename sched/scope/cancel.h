/*
 * Cancelling a scope, and reading whether one is cancelled.
 *
 * A canceller marks the scope and walks below it, but only for microseconds (walk.h). It leaves the
 * rest *pending*, for workers to sweep. Everything below must read as cancelled all the same. So
 * while any walk is pending, a reader *catches up*: it climbs the tree in search of a mark, and
 * cancels downwards from there until its own scope is marked.
 *
 * Only a large cancel writes the count of pending walks, so a checkpoint finds it in its cache.
 */
#ifndef BELAY_SCHED_SCOPE_CANCEL_H
#define BELAY_SCHED_SCOPE_CANCEL_H

#include "sched/base/lock.h"
#include "sched/state/scope.h"

/* No worker's lock may be held, and the caller must know that the scope cannot close. */

/* On return, every unshielded scope below reads as cancelled, whoever got there first. */
void belay__cancel(struct belay__scope *scope, uint64_t state);

/* The same, passing on a cancel that came from elsewhere. */
void belay__cancel_from(struct belay__scope *scope, uint64_t state,
                        const struct belay__origin *origin);

/* The same without waiting for another walker, for the runtime's own cancels. */
void belay__cancel_soon(struct belay__scope *scope, uint64_t state);

/* For a deadline that was due at `due_ns`, and whose alarm may not have fired. In expiry.c. */
void belay__cancel_overdue(struct belay__scope *scope, int64_t due_ns);

/* For a handle whose parent is closing, after `earlier` others. */
void belay__cancel_orphan(struct belay__scope *handle, struct belay__scope *parent, size_t earlier);

/* For a timer, which had to claim the scope under a worker's lock. Gives up the claim. */
void belay__cancel_claimed(struct belay__scope *scope, uint64_t state,
                           const struct belay__origin *origin);

/* Marks the scope if a cancel above is still on its way to it. */
void belay__scope_catch_up(struct belay__scope *scope);

/* The scope's state, with every cancel whose call has returned. A drop may be yet to come. */
BELAY__INLINE uint64_t belay__scope_read(struct belay__scope *scope)
{
    belay__assert_no_worker_locked();
    if (BELAY__UNLIKELY(belay__walks_are_pending()) && !belay__scope_cancelled(scope))
        belay__scope_catch_up(scope);
    return belay__scope_state(scope);
}

/* Fires the due timers of any worker, up to a bound. In expiry.c. */
void belay__timers_fire(struct belay__worker *worker, int64_t now_ns);

#endif
