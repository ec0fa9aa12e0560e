/*
 * Checkpoints, and reporting the tasks that a grace period ran out on.
 *
 * A drop is a cancel that passes through shields, and that neither BELAY_OBSERVE nor a finally
 * section gets to see. So dropped frames unwind by the ordinary path, children first.
 */
#ifndef BELAY_SCHED_SCOPE_DROP_H
#define BELAY_SCHED_SCOPE_DROP_H

#include "sched/scope/cancel.h"
#include "sched/state/worker.h"

/* The list of dropped tasks for `scope` to use, when a drop with `state` brings it `dropped`. */
belay_dropped *belay__drop_list_for(const struct belay__scope *scope, uint64_t state,
                                    belay_dropped *dropped);

int belay__checkpoint_slow(struct belay__tcb *task);

/* Returns BELAY_CANCELLED if the running task's scope is cancelled, or else 0. */
BELAY__INLINE int belay__checkpoint(struct belay__tcb *task)
{
    uint64_t state = belay__scope_read(task->scope);

    if (BELAY__UNLIKELY(state & (BELAY__DROPPED | BELAY__PROBED | BELAY__TRACED)))
        return belay__checkpoint_slow(task);
    return state & BELAY__CANCELLED ? BELAY_CANCELLED : 0;
}

#endif
