/*
 * Running frames: calls, and the order in which a frame ends.
 */
#ifndef BELAY_SCHED_RUN_FRAME_H
#define BELAY_SCHED_RUN_FRAME_H

#include "sched/state/block.h"
#include "sched/state/task.h"

/* The marks of a frame that are not defers. */
enum {
    BELAY__HAS_GROUPS = 1 << 0, /* it may have open ones */
    BELAY__IN_FINALLY = 1 << 1, /* the body has ended and set the outcome */
    BELAY__LEAVING = 1 << 2,    /* no code of its own is left but the defers */
    BELAY__FRAME_FLAGS = (1 << BELAY__FIRST_DEFER) - 1,
};

/* Merges an error or a cancellation into the outcome of a frame whose body has ended. */
void belay__frame_fail(belay__frame *frame, int status);

/* Takes any value from the running frame, whose ending a drop has cut, and reports the drop. */
void belay__frame_forfeit(struct belay__tcb *task);

/* What the join before a finally section gives: 0 to run that, or BELAY_CANCELLED to skip it. */
int belay__finally_status(struct belay__tcb *task);

/*
 * Continues the running task's newest frame with the status of its await, and then its callers.
 * Returns BELAY__PENDING if one suspends, or else the task's status.
 */
int belay__frames_run(struct belay__worker *worker, int status);

/*
 * The marks of all the defers of a frame. `*spills` starts as the task's newest spill, and moves
 * past this frame's, to suit its caller.
 */
uint64_t belay__defers_all(uint64_t marks, const struct belay__spill **spills);

static inline unsigned belay__last_defer(uint64_t defers)
{
    return 63U - (unsigned)__builtin_clzll(defers);
}

static inline const belay_site *belay__defer_site(const belay__frame *frame, unsigned mark)
{
    /* Relaxed: see belay__defer(). */
    return __atomic_load_n(&belay__frame_site(frame)->defers[mark], __ATOMIC_RELAXED);
}

/* Runs the last defer of the running frame. Returns false if it has none. */
bool belay__defer_run_last(struct belay__worker *worker, belay__frame *frame);

#endif
