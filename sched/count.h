/*
 * Reference counts.
 */
#ifndef BELAY_SCHED_COUNT_H
#define BELAY_SCHED_COUNT_H

#include <stdatomic.h>
#include <stdbool.h>

/* Relaxed: the caller's own reference keeps the object alive. */
static inline void belay__count_up(atomic_size_t *references)
{
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* Gives true for the last. Each release pairs with the last acquire: all uses precede the free. */
static inline bool belay__count_down(atomic_size_t *references)
{
    return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

#endif
