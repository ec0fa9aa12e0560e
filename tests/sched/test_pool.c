/*
 * The pool of blocks, on its own.
 */
#include "sched/pool.h"
#include "tests/support/harness.h"

enum { LARGEST = 9000, HELD = 4000 };

static struct belay__pool pools[2];
static struct {
    unsigned char *bytes;
    size_t size;
} held[HELD];

static void take(struct belay__pool *pool, size_t slot, size_t size)
{
    held[slot].bytes = belay__pool_alloc(pool, size);
    held[slot].size = size;
    EXPECT(held[slot].bytes);
    EXPECT_EQ((uintptr_t)held[slot].bytes % (size % 16 ? 8 : 16), 0);
    memset(held[slot].bytes, (int)slot, size);
}

/* Blocks that overlapped would have spoilt each other's bytes. */
static void give_back(struct belay__pool *pool, size_t slot)
{
    unsigned char *bytes = held[slot].bytes;

    if (!bytes)
        return;
    EXPECT_EQ(bytes[0], (unsigned char)slot);
    EXPECT_EQ(memcmp(bytes, bytes + 1, held[slot].size - 1), 0);
    belay__pool_free(pool, bytes, held[slot].size);
    held[slot].bytes = NULL;
}

static void expect_all_free_once_tidied(struct belay__pool *pool)
{
    size_t slabs = 0;

    for (int64_t now_ns = 1; now_ns != INT64_MAX;)
        now_ns = belay__pool_tidy(pool, now_ns);
    for (belay_link *link = pool->mapped.first; link; link = link->next, slabs++)
        EXPECT_EQ(BELAY_CONTAINER_OF(link, struct belay__slab, mapped)->used, 0);
    EXPECT_LE(slabs, BELAY__SIZE_CLASSES + 16);
    belay__pool_destroy(pool);
}

TEST(every_size_gets_a_block_of_its_own)
{
    belay__pool_init(&pools[0]);
    for (size_t size = 1; size <= LARGEST; size++) {
        for (size_t slot = 0; slot < 3; slot++)
            take(&pools[0], slot, size);
        for (size_t slot = 0; slot < 3; slot++)
            give_back(&pools[0], slot);
    }
    expect_all_free_once_tidied(&pools[0]);
}

TEST(blocks_freed_into_any_pool_find_their_way_home)
{
    belay__pool_init(&pools[0]);
    belay__pool_init(&pools[1]);
    for (int step = 0; step < 100000; step++) {
        size_t slot = test_random_below(HELD);

        give_back(&pools[test_random_below(2)], slot);
        take(&pools[test_random_below(2)], slot, 1 + (test_random_below(LARGEST) >> step % 7));
    }
    for (size_t slot = 0; slot < HELD; slot++)
        give_back(&pools[test_random_below(2)], slot);
    expect_all_free_once_tidied(&pools[0]);
    expect_all_free_once_tidied(&pools[1]);
}
