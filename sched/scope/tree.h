/*
 * Adding scopes to the tree, and taking them out. Each is for the running task.
 */
#ifndef BELAY_SCHED_SCOPE_TREE_H
#define BELAY_SCHED_SCOPE_TREE_H

#include "sched/state/worker.h"

/* Links a scope of the task's newest frame under `parent`. The caller holds its worker's lock. */
void belay__scope_link(struct belay__tcb *task, struct belay__scope *scope,
                       struct belay__scope *parent);

/* The caller holds the worker's lock, which this may let go of meanwhile. */
void belay__scope_unlink(struct belay__worker *worker, struct belay__scope *scope);

/* After that, with no lock held: stops the clock on its cancel, if it had one. */
static inline void belay__note_close(struct belay__worker *worker, struct belay__scope *scope)
{
    if (BELAY__UNLIKELY(belay__scope_is_timed(scope)))
        belay__note_timed_close(worker, scope);
}

/* Any thread. Returns once no canceller is at work on a scope that none can reach any more. */
void belay__scope_await_walker(struct belay__scope *scope);

#endif
