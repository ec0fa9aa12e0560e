#include "sched/base/pool.h"

#include <limits.h>
#include <sys/mman.h>

enum {
    SWEEP_EVERY_NS = 400 * 1000 * 1000,
    RETURNS_PER_CALL = 1024,
    VISITS_PER_CALL = 64,
    WORTH_A_PURGE_BYTES = 2 * BELAY__PAGE_BYTES,
};

static struct belay__slab *pop_slab(belay_list *list)
{
    belay_link *link = list->first;

    belay_list_remove(list, link);
    return BELAY_CONTAINER_OF(link, struct belay__slab, link);
}

static void unmap(struct belay__pool *pool, struct belay__slab *slab)
{
    if (pool->unswept == &slab->mapped)
        pool->unswept = slab->mapped.next;
    pool->touched_bytes -= slab->touched_bytes;
    belay_list_remove(&pool->mapped, &slab->mapped);
    munmap(slab, BELAY__SLAB_BYTES);
}

static struct belay__slab *empty_slab(struct belay__pool *pool)
{
    if (pool->empty.first)
        return pop_slab(&pool->empty);
    struct belay__slab *slab = belay__slab_map(BELAY__SLAB_BYTES);
    if (slab) {
        slab->pool = pool;
        belay_list_append(&pool->mapped, &slab->mapped);
    }
    return slab;
}

/* A slab of this class with a block that is not in use, or NULL. */
static struct belay__slab *next_slab(struct belay__pool *pool, unsigned size_class)
{
    if (pool->partly_used[size_class].first)
        return pop_slab(&pool->partly_used[size_class]);
    struct belay__slab *slab = empty_slab(pool);
    if (slab)
        belay__slab_format(slab, size_class);
    return slab;
}

static void take_back_returns(struct belay__pool *pool)
{
    if (!pool->backlog && belay__pool_has_returns(pool)) {
        pool->backlog = ck_stack_batch_pop_upmc(&pool->returned);
        ck_pr_fence_acquire(); /* pairs with belay__pool_send_back() */
    }
    for (unsigned i = 0; pool->backlog && i < RETURNS_PER_CALL; i++) {
        ck_stack_entry_t *block = pool->backlog;
        pool->backlog = block->next;
        pool->stirred = true;
        belay__slab_put(pool, belay__slab_of(block), block);
    }
}

/* A block of a slab, or NULL if all are in use. */
static void *draw_on(struct belay__pool *pool, struct belay__slab *slab)
{
    pool->touched_bytes -= slab->touched_bytes;
    belay__slab_cut(slab);
    pool->touched_bytes += slab->touched_bytes;
    slab->recent = true;
    slab->used_at_purge = UINT_MAX;
    return slab->free ? belay__slab_take(slab) : NULL;
}

static void *refill(struct belay__pool *pool, unsigned size_class)
{
    struct belay__slab *spent = pool->current[size_class];

    take_back_returns(pool);
    void *block = draw_on(pool, spent);
    if (block)
        return block;

    struct belay__slab *slab = next_slab(pool, size_class);
    if (!slab)
        return NULL;
    spent->full = true;
    pool->current[size_class] = slab;
    return draw_on(pool, slab);
}

BELAY__NOINLINE void *belay__pool_alloc_slowly(struct belay__pool *pool, size_t size)
{
    if (size > BELAY__MAX_BLOCK_BYTES)
        return malloc(size);

    struct belay__slab *slab = pool->current[belay__size_class(size)];
    return slab->free ? belay__slab_take(slab) : refill(pool, belay__size_class(size));
}

BELAY__NOINLINE void belay__pool_relist(struct belay__pool *pool, struct belay__slab *slab)
{
    belay_list *partly_used = &pool->partly_used[slab->size_class];

    if (slab->full) {
        slab->full = false;
        belay_list_append(partly_used, &slab->link);
    }
    if (slab->used == 0) {
        belay_list_remove(partly_used, &slab->link);
        belay_list_prepend(&pool->empty, &slab->link);
    }
}

BELAY__NOINLINE void belay__pool_send_back(struct belay__pool *pool, struct belay__pool *owner,
                                           void *block)
{
    ck_pr_fence_release(); /* pairs with take_back_returns(): our last use precedes the next */
    ck_stack_push_upmc(&owner->returned, block);
    pool->sent_away++;
}

bool belay__pool_shrink(struct belay__pool *pool, struct belay__slab *slab)
{
    if (slab->used == 0) {
        if (pool->current[slab->size_class] == slab)
            pool->current[slab->size_class] = &pool->none;
        else
            belay_list_remove(&pool->empty, &slab->link);
        unmap(pool, slab);
        return true;
    }
    /* A purge walks the free list, so it waits until an eighth of the last survivors have gone. */
    if (slab->touched_bytes < slab->used * slab->block_bytes + WORTH_A_PURGE_BYTES ||
        slab->used * UINT64_C(8) > slab->used_at_purge * UINT64_C(7))
        return false;
    pool->touched_bytes -= slab->touched_bytes;
    belay__slab_purge(slab);
    pool->touched_bytes += slab->touched_bytes;
    return true;
}

void belay__pool_begin_sweep(struct belay__pool *pool)
{
    pool->sweep_ns = 0;
    pool->stirred = false;
    pool->unswept = pool->mapped.first;
}

bool belay__pool_sweep(struct belay__pool *pool, bool even_recent)
{
    for (unsigned i = 0; pool->unswept && i < VISITS_PER_CALL; i++) {
        struct belay__slab *slab = BELAY_CONTAINER_OF(pool->unswept, struct belay__slab, mapped);

        pool->unswept = slab->mapped.next;
        if (slab->recent && !even_recent) {
            slab->recent = false;
            pool->stirred = true;
        } else if (belay__pool_shrink(pool, slab)) {
            break;
        }
    }
    return pool->unswept;
}

int64_t belay__pool_tidy(struct belay__pool *pool, int64_t now_ns)
{
    take_back_returns(pool);
    if (pool->sweep_ns && now_ns >= pool->sweep_ns)
        belay__pool_begin_sweep(pool);
    if (belay__pool_sweep(pool, false) || pool->backlog)
        return now_ns;
    if (!pool->sweep_ns && pool->stirred && pool->touched_bytes > BELAY__KEPT_BYTES)
        pool->sweep_ns = now_ns + SWEEP_EVERY_NS;
    return pool->sweep_ns ?: INT64_MAX;
}

void belay__pool_init(struct belay__pool *pool)
{
    *pool = (struct belay__pool){0};
    for (unsigned i = 0; i < BELAY__SIZE_CLASSES; i++)
        pool->current[i] = &pool->none;
}

void belay__pool_destroy(struct belay__pool *pool)
{
    while (pool->mapped.first)
        unmap(pool, BELAY_CONTAINER_OF(pool->mapped.first, struct belay__slab, mapped));
}
