#include "sched/diagnostics/ring.h"

#include <string.h>

static struct belay__ring *ring_of(struct belay__worker *worker,
                                   const struct belay__ring_type *type)
{
    return (struct belay__ring *)((char *)worker + type->offset);
}

static char *slot(char *records, const struct belay__ring_type *type, uint64_t number)
{
    return records + number % type->capacity * type->record_bytes;
}

void belay__ring_add(struct belay__worker *worker, const struct belay__ring_type *type,
                     const void *record)
{
    struct belay__ring *ring = ring_of(worker, type);
    char *records = ring->records ? ring->records : calloc(type->capacity, type->record_bytes);

    assert(worker == belay__this_worker);
    if (!records)
        return;
    belay__spin_lock(&ring->lock);
    ring->records = records;
    memcpy(slot(records, type, ring->added++), record, type->record_bytes);
    belay__spin_unlock(&ring->lock);
}

/* It locks for one record at a time, so that it never delays the worker. */
static int copy_ring(struct belay__ring *ring, const struct belay__ring_type *type,
                     struct belay__records *copy)
{
    belay__spin_lock(&ring->lock);
    uint64_t added = ring->added;
    belay__spin_unlock(&ring->lock);
    uint64_t first = added > type->capacity ? added - type->capacity : 0;
    if (!added)
        return 0;

    char *records = reallocarray(copy->records, copy->count + (added - first), type->record_bytes);
    if (!records)
        return -ENOMEM;
    copy->records = records;
    copy->lost += first;
    for (uint64_t number = first; number < added; number++) {
        belay__spin_lock(&ring->lock);
        if (ring->added - number > type->capacity)
            copy->lost++;
        else
            memcpy(records + copy->count++ * type->record_bytes, slot(ring->records, type, number),
                   type->record_bytes);
        belay__spin_unlock(&ring->lock);
    }
    return 0;
}

int belay__rings_copy(belay_runtime *runtime, const struct belay__ring_type *type,
                      struct belay__records *copy)
{
    int error = 0;

    *copy = (struct belay__records){0};
    for (unsigned i = 0; !error && i < runtime->plan.workers; i++)
        error = copy_ring(ring_of(runtime->workers[i], type), type, copy);
    return error;
}
