#include "sched/pool.h"

#include <sys/mman.h>

enum {
    HEADER_BYTES = 64,
    CUT_BYTES = 4096, /* cutting a page at a time leaves the rest of a slab untouched */
    KEPT_EMPTY_SLABS = 16,
    SURPLUS_NS = 500 * 1000 * 1000,
    RETURNS_PER_CALL = 512,
};

_Static_assert(sizeof(struct belay__slab) <= HEADER_BYTES, "the blocks follow the header");

static unsigned class_bytes(unsigned size_class)
{
    if (size_class <= BELAY__FINE_BLOCK_BYTES / 8)
        return size_class * 8;
    unsigned step = size_class - BELAY__FINE_BLOCK_BYTES / 8;
    return (4 + step % 4) << (7 + step / 4);
}

static char *map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static struct belay__slab *map_slab(void)
{
    /* The kernel puts mappings side by side, so after one aligned slab the next is aligned too. */
    char *memory = map(BELAY__SLAB_BYTES);
    if ((uintptr_t)memory % BELAY__SLAB_BYTES == 0)
        return (struct belay__slab *)memory;
    munmap(memory, BELAY__SLAB_BYTES);

    memory = map(2 * (size_t)BELAY__SLAB_BYTES);
    if (!memory)
        return NULL;
    char *slab = (char *)belay__slab_of(memory + BELAY__SLAB_BYTES);
    size_t before = (size_t)(slab - memory);
    munmap(memory, before);
    if (before < BELAY__SLAB_BYTES)
        munmap(slab + BELAY__SLAB_BYTES, BELAY__SLAB_BYTES - before);
    return (struct belay__slab *)slab;
}

static void unmap_slab(struct belay__pool *pool, struct belay__slab *slab)
{
    belay_list_remove(&pool->mapped, &slab->mapped);
    munmap(slab, BELAY__SLAB_BYTES);
}

static struct belay__slab *unlist_empty(struct belay__pool *pool, belay_link *link)
{
    belay_list_remove(&pool->empty, link);
    if (--pool->empty_count <= KEPT_EMPTY_SLABS)
        pool->surplus_since_ns = 0;
    return BELAY_CONTAINER_OF(link, struct belay__slab, link);
}

static struct belay__slab *empty_slab(struct belay__pool *pool)
{
    if (pool->empty.first)
        return unlist_empty(pool, pool->empty.first);
    struct belay__slab *slab = map_slab();
    if (slab) {
        slab->pool = pool;
        belay_list_append(&pool->mapped, &slab->mapped);
    }
    return slab;
}

static bool has_uncut_block(const struct belay__slab *slab)
{
    return slab->uncut + class_bytes(slab->size_class) <= BELAY__SLAB_BYTES;
}

/* Puts at least one fresh block on the empty free list, in address order. */
static void cut_blocks(struct belay__slab *slab)
{
    unsigned size = class_bytes(slab->size_class);
    unsigned stop = slab->uncut + CUT_BYTES;
    ck_stack_entry_t **end = &slab->free;

    do {
        *end = (ck_stack_entry_t *)((char *)slab + slab->uncut);
        end = &(*end)->next;
        slab->uncut += size;
    } while (slab->uncut < stop && has_uncut_block(slab));
    *end = NULL;
}

/* A slab of this class with a free block, or NULL. */
static struct belay__slab *next_slab(struct belay__pool *pool, unsigned size_class)
{
    belay_link *link = pool->partly_used[size_class].first;
    if (link) {
        belay_list_remove(&pool->partly_used[size_class], link);
        return BELAY_CONTAINER_OF(link, struct belay__slab, link);
    }
    struct belay__slab *slab = empty_slab(pool);
    if (slab) {
        slab->size_class = size_class;
        slab->uncut = HEADER_BYTES;
        cut_blocks(slab);
    }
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
        belay__slab_put(pool, belay__slab_of(block), block);
    }
}

BELAY__APART void *belay__pool_refill(struct belay__pool *pool, unsigned size_class)
{
    struct belay__slab *spent = pool->current[size_class];

    take_back_returns(pool);
    if (!spent->free && spent != &pool->none && has_uncut_block(spent))
        cut_blocks(spent);
    if (spent->free)
        return belay__slab_take(spent);

    struct belay__slab *slab = next_slab(pool, size_class);
    if (!slab)
        return NULL;
    spent->full = true;
    pool->current[size_class] = slab;
    return belay__slab_take(slab);
}

BELAY__APART void belay__pool_relist(struct belay__pool *pool, struct belay__slab *slab)
{
    belay_list *partly_used = &pool->partly_used[slab->size_class];

    if (slab->full) {
        slab->full = false;
        belay_list_append(partly_used, &slab->link);
    }
    if (slab->used == 0) {
        belay_list_remove(partly_used, &slab->link);
        belay_list_prepend(&pool->empty, &slab->link);
        pool->empty_count++;
    }
}

BELAY__APART void belay__pool_send_back(struct belay__pool *pool, struct belay__pool *owner,
                                        void *block)
{
    ck_pr_fence_release(); /* pairs with take_back_returns(): our last use precedes the next */
    ck_stack_push_upmc(&owner->returned, block);
    pool->sent_away++;
}

int64_t belay__pool_tidy(struct belay__pool *pool, int64_t now_ns)
{
    take_back_returns(pool);
    if (pool->empty_count > KEPT_EMPTY_SLABS) {
        if (!pool->surplus_since_ns)
            pool->surplus_since_ns = now_ns;
        if (now_ns - pool->surplus_since_ns >= SURPLUS_NS)
            unmap_slab(pool, unlist_empty(pool, pool->empty.last));
    }
    if (pool->backlog)
        return now_ns;
    return pool->surplus_since_ns ? pool->surplus_since_ns + SURPLUS_NS : INT64_MAX;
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
        unmap_slab(pool, BELAY_CONTAINER_OF(pool->mapped.first, struct belay__slab, mapped));
}
