/*
 * The latest records of one worker, which any thread can copy.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_RING_H
#define BELAY_SCHED_DIAGNOSTICS_RING_H

#include "sched/state/worker.h"

/* One of the rings that each worker has. */
struct belay__ring_type {
    size_t offset; /* in the worker */
    size_t record_bytes;
    size_t capacity;
};

/* What the rings of all the workers had. The caller frees `records`. */
struct belay__records {
    void *records; /* worker by worker, oldest first */
    size_t count;
    uint64_t lost; /* overwritten */
};

/* Adds a record to the calling worker's ring, unless there is no memory for a ring. */
void belay__ring_add(struct belay__worker *worker, const struct belay__ring_type *type,
                     const void *record);

/* Returns 0 or -ENOMEM. */
int belay__rings_copy(belay_runtime *runtime, const struct belay__ring_type *type,
                      struct belay__records *copy);

#endif
