/*
 * Hints: shared fields with one writer at a time, which others read with no lock and no ordering.
 * A stale value may cost time but never correctness, so whoever acts on one checks it under a lock.
 */
#ifndef BELAY_SCHED_HINT_H
#define BELAY_SCHED_HINT_H

#include <stdatomic.h>

#define belay__hint(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define belay__hint_set(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
#define belay__hint_add(field, change) belay__hint_set(field, belay__hint(field) + (change))

#endif
