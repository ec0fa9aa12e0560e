/*
 * The pool of blocks, on its own.
 */
#include "sched/base/pool.h"
#include "tests/support/harness.h"

enum { LARGEST = 9000, SURVIVOR_ONE_IN = 50, HELD = 4000 };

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
    pool->stirred = true;
    for (int64_t now_ns = 1; now_ns != INT64_MAX;)
        now_ns = belay__pool_tidy(pool, now_ns);
    for (belay_link *link = pool->mapped.first; link; link = link->next)
        EXPECT_EQ(BELAY_CONTAINER_OF(link, struct belay__slab, mapped)->used, 0);
    EXPECT_LE(pool->touched_bytes, BELAY__KEPT_BYTES);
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

TEST(a_purge_spares_the_blocks_in_use)
{
    belay__pool_init(&pools[0]);
    for (size_t size = 8; size <= BELAY__LARGEST_CLASS_BYTES; size += size / 2) {
        for (int round = 0; round < 3; round++) {
            for (size_t slot = 0; slot < HELD / (1 + size / 1024); slot++)
                if (!held[slot].bytes)
                    take(&pools[0], slot, size);
            for (size_t slot = 0; slot < HELD; slot++)
                if (test_random_below(SURVIVOR_ONE_IN >> 2 * round))
                    give_back(&pools[0], slot);
            belay__pool_begin_sweep(&pools[0]);
            while (belay__pool_sweep(&pools[0], true))
                ;
        }
    }
    for (size_t slot = 0; slot < HELD; slot++)
        give_back(&pools[0], slot);
    expect_all_free_once_tidied(&pools[0]);
}
