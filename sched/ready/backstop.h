/*
 * The backstop: one thread for the process, which finishes work that the workers are not getting
 * on with. It belongs to no runtime, since a wait queue does not either.
 *
 * A *chore* is done in short steps, under a lock of its own, by whoever comes by. Every millisecond
 * the backstop adds steps to those that have had too few. It starts with the first chore, and ends
 * soon after the last.
 *
 * A chore's lock may be freed as soon as the chore is removed. So the backstop finds a chore and
 * tries for its lock in one critical section, which the removal has to wait for.
 */
#ifndef BELAY_SCHED_READY_BACKSTOP_H
#define BELAY_SCHED_READY_BACKSTOP_H

#include <belay/list.h>

#include "sched/base/spin.h"

struct belay__chore {
    belay__spinlock *lock;                    /* constant, like `step` */
    void (*step)(struct belay__chore *chore); /* it may remove the chore */
    belay_link link;                          /* the backstop's */
    atomic_uint steps;                        /* hint: since the backstop last looked */
};

/* The caller of each holds the chore's lock. */

/* Returns false if there is no thread to be had. */
bool belay__backstop_add(struct belay__chore *chore);

void belay__backstop_remove(struct belay__chore *chore);

static inline void belay__chore_step(struct belay__chore *chore)
{
    belay__relaxed_add(chore->steps, 1);
    chore->step(chore);
}

#endif
