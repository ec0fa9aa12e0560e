/*
 * Cancelling: marking a scope and everything below it, and interrupting the tasks there.
 *
 * The canceller *walks* the subtree depth first. It *claims* each scope by setting WALKING, which
 * keeps the scope from closing, so the claimed path is its stack: it needs no memory, holds one
 * lock at a time, and can go to any depth. A scope that is marked and unclaimed has nothing
 * unmarked below it. A walker that meets another's claim waits, always for a scope below its own,
 * so none deadlock.
 *
 * A shard whose members opened no scope has nothing to mark. It is only left for its worker to
 * sweep, so cancelling a million sleepers returns as quickly as cancelling one.
 *
 * Rejected: reading the flags up the tree at each checkpoint, whose cost grows with depth; and a
 * global epoch that says when to, which is a shared counter on the path of every deadline.
 */
#ifndef BELAY_SCHED_SCOPE_CANCEL_H
#define BELAY_SCHED_SCOPE_CANCEL_H

#include "sched/state/scope.h"

enum belay__claim {
    BELAY__CLAIMED,    /* the caller has marked it, and must call belay__cancel_claimed() */
    BELAY__CLAIM_BUSY, /* another walker is at work on it */
    BELAY__CLAIM_NEEDLESS,
};

/* Marks a scope with the flags of `state`, keeping any earlier cause. Any lock may be held. */
enum belay__claim belay__scope_claim(struct belay__scope *scope, uint64_t state,
                                     const struct belay__origin *origin);

/* No lock may be held for the rest, and the caller must know that the scope cannot close. */

/* Walks below a claimed scope, and then gives up the claim. */
void belay__cancel_claimed(struct belay__scope *scope);

/* On return, every unshielded scope below reads as cancelled, whoever got there first. */
void belay__cancel(struct belay__scope *scope, uint64_t state);

/* The same, passing on a cancel that came from elsewhere. */
void belay__cancel_from(struct belay__scope *scope, uint64_t state,
                        const struct belay__origin *origin);

/* The same without waiting for another walker, for the runtime's own cancels. */
void belay__cancel_soon(struct belay__scope *scope, uint64_t state);

/* For a deadline that was due at `due_ns`, and whose alarm may not have fired. In expiry.c. */
void belay__cancel_overdue(struct belay__scope *scope, int64_t due_ns);

/* Fires the due timers of any worker, up to a bound. In expiry.c. */
void belay__timers_fire(struct belay__worker *worker, int64_t now_ns);

#endif
