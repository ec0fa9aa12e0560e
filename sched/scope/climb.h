/*
 * Going up the scope tree, through everything whose cancel would reach a given scope.
 *
 * At a within the way forks, and the branch through its handle's source is a *detour*. The branches
 * join again higher up, so each fork is taken only once: there may be exponentially many ways.
 */
#ifndef BELAY_SCHED_SCOPE_CLIMB_H
#define BELAY_SCHED_SCOPE_CLIMB_H

#include "sched/state/scope.h"

/*
 * `upper` is the parent or source of `lower`, and neither can close. Returns whether to go on. If
 * not, the climb touches no scope again, so the step may let the one that it started from close.
 */
typedef bool belay__climb_step(struct belay__scope *upper, struct belay__scope *lower,
                               void *context);

/*
 * Takes each step up from a scope that cannot close, as far as a shield. With no memory for a
 * detour, it leaves that out. No worker's lock may be held.
 */
void belay__climb(struct belay__scope *scope, belay__climb_step *step, void *context);

/*
 * A within has two ways up. If an earlier cancel than that of `state` and `origin` is on its way
 * down one of them, this puts that one's reason and origin there instead. No worker's lock.
 */
void belay__prefer_earlier_cancel(struct belay__scope *within, uint64_t *state,
                                  struct belay__origin *origin);

#endif
