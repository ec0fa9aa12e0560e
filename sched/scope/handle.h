/*
 * Scope handles. A handle may outlive its parent and its runtime, and any thread may use it.
 */
#ifndef BELAY_SCHED_SCOPE_HANDLE_H
#define BELAY_SCHED_SCOPE_HANDLE_H

#include "sched/base/spin.h"
#include "sched/ready/timers.h"
#include "sched/scope/linked.h"

struct belay_scope {
    struct belay__linked_scope linked;
    atomic_size_t references;
    atomic_bool interrupted;          /* relaxed: it carries nothing else */
    belay__spinlock lock;             /* for `timers`, and for setting `runtime` */
    _Atomic(belay_runtime *) runtime; /* retained; the first to use the handle, or NULL */
    belay_runtime *timekeeper; /* retained, under `lock`; runs `timers` once `runtime` stops */
    struct belay__scope_timers timers;
};

static inline belay_scope *belay__handle_of(struct belay__scope *scope)
{
    return (belay_scope *)scope;
}

/* Returns the handle's runtime. One that has none gets the calling worker's, if there is one. */
belay_runtime *belay__handle_bind(belay_scope *handle);

void belay__handles_orphan_all(struct belay__scope *parent);

/* Cancels the handles that were made in a scope that is closing, and cuts them loose. */
static inline void belay__handles_orphan(struct belay__scope *parent)
{
    /* Relaxed: only tasks inside it link to it, and the closer is that task or has joined it. */
    if (BELAY__UNLIKELY(belay__relaxed(parent->has_linked)))
        belay__handles_orphan_all(parent);
}

#endif
