/*
 * Each worker's memory for tasks, frames and scopes.
 *
 * A pool draws on one *current* slab of each size class. A slab that empties can serve any class.
 * Another worker frees a block by pushing it on the owner's stack.
 *
 * While a large pool is in use, a *sweep* passes over its slabs a few times a second, one small
 * slice at a time. It *shrinks* each that was not drawn on since the last: it unmaps an empty one,
 * and purges one with survivors.
 *
 * Under AddressSanitizer every block comes from malloc(), whose quarantine and leak check do more
 * than poisoning could.
 */
#ifndef BELAY_SCHED_BASE_POOL_H
#define BELAY_SCHED_BASE_POOL_H

#include <stdlib.h>

#include <belay/frame.h>

#include "sched/base/slab.h"

enum {
    BELAY__KEPT_BYTES = 1024 * 1024, /* so little is not worth giving back */
#ifdef BELAY__ASAN
    BELAY__MAX_BLOCK_BYTES = 0,
    BELAY__AT_HAND_BYTES = 0,
#else
    BELAY__MAX_BLOCK_BYTES = BELAY__LARGEST_CLASS_BYTES,
    BELAY__AT_HAND_BYTES = BELAY__FINE_BLOCK_BYTES,
#endif
};

/* The owner only, except for `returned`. */
struct belay__pool {
    struct belay__slab *current[BELAY__SIZE_CLASSES];
    belay_list partly_used[BELAY__SIZE_CLASSES];
    belay_list empty; /* newest first */
    belay_list mapped;
    size_t touched_bytes; /* of all its slabs */
    bool stirred;     /* blocks may have been freed since the last sweep began; its owner says so */
    int64_t sweep_ns; /* when the next begins, or 0 */
    belay_link *unswept;       /* in `mapped`: the rest of the sweep in progress */
    ck_stack_entry_t *backlog; /* taken from `returned`, and not yet put back in their slabs */
    unsigned sent_away;        /* blocks pushed to other pools since this was last cleared */
    struct belay__slab none;   /* the current slab of a class that has none */
    _Alignas(64) ck_stack_t returned; /* any worker pushes; the owner takes all */
};

void belay__pool_init(struct belay__pool *pool);

/* Unmaps everything. No pool of the runtime may be in use any more. */
void belay__pool_destroy(struct belay__pool *pool);

/*
 * Does a bounded share of taking back returned blocks and of sweeping. Returns the time at
 * which it next has work, or INT64_MAX.
 */
int64_t belay__pool_tidy(struct belay__pool *pool, int64_t now_ns);

void belay__pool_begin_sweep(struct belay__pool *pool);

/* Visits the next few slabs of a sweep, and shrinks at most one. Returns whether any are left. */
bool belay__pool_sweep(struct belay__pool *pool, bool even_recent);

/* Shrinks a slab if that is worth it, and returns whether it did. */
bool belay__pool_shrink(struct belay__pool *pool, struct belay__slab *slab);

/* Whether other workers have returned blocks. Any thread. */
BELAY__INLINE bool belay__pool_has_returns(struct belay__pool *pool)
{
    return ck_pr_load_ptr(&pool->returned.head) != NULL;
}

void *belay__pool_alloc_slowly(struct belay__pool *pool, size_t size);
void belay__pool_relist(struct belay__pool *pool, struct belay__slab *slab);
void belay__pool_send_back(struct belay__pool *pool, struct belay__pool *owner, void *block);

/* Returns NULL unless the block is small and its slab has one free. It calls nothing. */
BELAY__INLINE void *belay__pool_at_hand(struct belay__pool *pool, size_t size)
{
    if (BELAY__UNLIKELY(size > BELAY__AT_HAND_BYTES))
        return NULL;
    struct belay__slab *slab = pool->current[belay__size_class(size)];
    return BELAY__LIKELY(slab->free) ? belay__slab_take(slab) : NULL;
}

/* A block of `size` > 0, aligned to 8, and to 16 if `size` is a multiple of that. Or NULL. */
BELAY__INLINE void *belay__pool_alloc(struct belay__pool *pool, size_t size)
{
    return belay__pool_at_hand(pool, size) ?: belay__pool_alloc_slowly(pool, size);
}

BELAY__INLINE void belay__slab_put(struct belay__pool *pool, struct belay__slab *slab,
                                   ck_stack_entry_t *block)
{
    block->next = slab->free;
    slab->free = block;
    if (BELAY__UNLIKELY((--slab->used == 0 && slab != pool->current[slab->size_class]) ||
                        slab->full))
        belay__pool_relist(pool, slab);
}

/* Frees a block of any pool of the same runtime. `pool` is the caller's own. */
BELAY__INLINE void belay__pool_free(struct belay__pool *pool, void *block, size_t size)
{
    if (BELAY__UNLIKELY(size > BELAY__MAX_BLOCK_BYTES)) {
        free(block);
        return;
    }
    struct belay__slab *slab = belay__slab_of(block);
    if (BELAY__LIKELY(slab->pool == pool))
        belay__slab_put(pool, slab, block);
    else
        belay__pool_send_back(pool, slab->pool, block);
}

#endif
