/*
 * Marking everything below a scope, and interrupting the tasks there.
 *
 * A walker goes depth first. It *claims* each scope by setting WALKING, which keeps the scope from
 * closing, so the claimed path is its stack: it needs no memory and holds one lock at a time. A
 * walker that meets another's claim waits, always for something below its own, so none deadlock.
 *
 * A walk has a budget. When that is spent, each list that it has yet to go through is left in a run
 * queue as a *sweep*: the members of a shard, or the scopes that are linked to a source. A worker
 * does a slice of a sweep between two turns, as a walk with a budget of its own. So below a scope
 * that is marked and unclaimed, each unmarked one is ahead of a sweep, and that counts as pending.
 *
 * A shard whose members opened no scope has nothing to mark. It is swept from the start.
 */
#ifndef BELAY_SCHED_SCOPE_WALK_H
#define BELAY_SCHED_SCOPE_WALK_H

#include "sched/state/scope.h"

/* In members and linked scopes: enough for the cancel of one request to be done at once. */
enum { BELAY__WALK_BUDGET = 256 };

enum belay__claim {
    BELAY__CLAIMED,
    BELAY__CLAIM_BUSY, /* another walker is at work on it */
    BELAY__CLAIM_NEEDLESS,
};

/* Claims a scope that lacks some flag of `state`. Any lock may be held. */
enum belay__claim belay__scope_claim(struct belay__scope *scope, uint64_t state);

/* The scope may be freed at once. */
void belay__scope_unclaim(struct belay__scope *scope);

/* Marks a claimed scope, keeping any earlier cause; walks below it; and unclaims it. No lock. */
void belay__walk(struct belay__scope *scope, uint64_t state, const struct belay__origin *origin,
                 int budget);

/*
 * Does a slice of the next sweep, if any, of the small cancels or of the `bulk`. The
 * caller holds the worker's lock and no other, and this may let go of it meanwhile.
 */
void belay__sweep(struct belay__worker *worker, bool bulk);

#endif
