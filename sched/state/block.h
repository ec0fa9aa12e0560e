/*
 * The memory of a frame: one block with a prefix, the frame's header, and then the task's struct.
 * The prefix of a task's first frame is the task; that of a called frame is a link to its caller.
 */
#ifndef BELAY_SCHED_STATE_BLOCK_H
#define BELAY_SCHED_STATE_BLOCK_H

#include <string.h>

#include <belay/frame.h>

#include "sched/base/heap.h"
#include "sched/base/pool.h"
#include "sched/state/task.h"

enum { BELAY__NATURAL_ALIGNMENT = 16 };

/* The bytes in front of the task's struct, which an over-aligned one needs more of. */
BELAY__INLINE size_t belay__block_lead(const belay_task_type *type, size_t prefix)
{
    size_t lead = prefix + sizeof(belay__frame);

    return (lead + type->alignment - 1) & ~((size_t)type->alignment - 1);
}

BELAY__INLINE belay__frame *belay__block_begin(char *self, const belay_task_type *type)
{
    belay__frame *frame = belay__frame_of(self);

    frame->type = type;
    frame->marks = 0;
    frame->site = BELAY__NO_SITE;
    frame->outcome = 0;
    return frame;
}

/* As belay__block_new(), if the pool has a small block at hand; or else NULL. It calls nothing. */
BELAY__INLINE belay__frame *belay__block_at_hand(struct belay__pool *pool,
                                                 const belay_task_type *type, size_t prefix)
{
    size_t lead = prefix + sizeof(belay__frame);
    char *block = BELAY__LIKELY(type->alignment <= BELAY__NATURAL_ALIGNMENT)
                      ? belay__pool_at_hand(pool, lead + type->size)
                      : NULL;

    return BELAY__LIKELY(block) ? belay__block_begin(block + lead, type) : NULL;
}

/* A frame with its header set, or NULL. With no pool it comes from the heap. */
BELAY__INLINE belay__frame *belay__block_new(struct belay__pool *pool, const belay_task_type *type,
                                             size_t prefix)
{
    size_t lead = prefix + sizeof(belay__frame);
    char *block;

    if (BELAY__UNLIKELY(type->alignment > BELAY__NATURAL_ALIGNMENT)) {
        lead = belay__block_lead(type, prefix);
        block = belay__heap_alloc_aligned(type->alignment, lead + type->size);
    } else {
        block = pool ? belay__pool_alloc(pool, lead + type->size)
                     : belay__heap_alloc(lead + type->size);
    }
    return BELAY__LIKELY(block) ? belay__block_begin(block + lead, type) : NULL;
}

/* Starts the struct with `size` bytes of arguments, and zeroes the rest. */
BELAY__INLINE void belay__block_fill(void *self, const void *arguments, size_t size)
{
    if (size)
        memcpy(self, arguments, size);
    memset((char *)self + size, 0, belay__frame_of(self)->type->size - size);
}

/* `pool` is the caller's, or NULL if the block was made with none. */
BELAY__INLINE void belay__block_free(struct belay__pool *pool, belay__frame *frame, size_t prefix)
{
    const belay_task_type *type = frame->type;

    if (BELAY__UNLIKELY(!pool || type->alignment > BELAY__NATURAL_ALIGNMENT))
        belay__heap_free((char *)(frame + 1) - belay__block_lead(type, prefix));
    else
        belay__pool_free(pool, (char *)frame - prefix, prefix + sizeof *frame + type->size);
}

#endif
