/*
 * Shorthands for the atomic accesses that need no comment at each use.
 */
#ifndef BELAY_SCHED_BASE_ATOMICS_H
#define BELAY_SCHED_BASE_ATOMICS_H

#include <stdatomic.h>
#include <stdbool.h>

/*
 * For a field with one writer at a time, so the addition is no atomic operation. Either something
 * else orders the access, such as a lock, or the field is marked as a *hint*: a stale value may
 * cost time but never correctness.
 */
#define belay__relaxed(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define belay__relaxed_set(field, value) \
    atomic_store_explicit(&(field), value, memory_order_relaxed)
#define belay__relaxed_add(field, change) \
    belay__relaxed_set(field, belay__relaxed(field) + (change))

/* Relaxed: the caller's own reference keeps the object alive. */
static inline void belay__retain(atomic_size_t *references)
{
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* Returns true for the last. Each release pairs with the last acquire: all uses precede the free.
 */
static inline bool belay__release(atomic_size_t *references)
{
    return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

#endif
