#include "io/driver/buffers.h"

#include <belay/time.h>

#include <sys/mman.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
    SURPLUS_NS = 500 * 1000 * 1000,
};

int belay__buffers_map(struct belay__buffers *pool, unsigned count, unsigned buffer_bytes)
{
    size_t ring_bytes = count * sizeof(struct io_uring_buf);

    pool->buffer_bytes = buffer_bytes;
    /* Most receives are short. An odd number of lines keeps them out of each other's cache sets. */
    pool->stride = (size_t)((buffer_bytes + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
    pool->mapping_bytes = ring_bytes + count * pool->stride;

    void *mapping = mmap(NULL, pool->mapping_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    pool->ring = mapping;
    pool->buffers = (char *)mapping + ring_bytes;
    if (madvise(mapping, pool->mapping_bytes, MADV_DONTFORK) < 0)
        return -errno;
    /* A huge page would make every buffer resident. Only a kernel that has none refuses. */
    madvise(mapping, pool->mapping_bytes, MADV_NOHUGEPAGE);
    return 0;
}

static int register_group(struct belay__buffers *pool, struct io_uring *ring, unsigned count,
                          uint16_t group)
{
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)pool->ring,
        .ring_entries = count,
        .bgid = group,
    };

    return io_uring_register_buf_ring(ring, &registration, 0);
}

int belay__buffers_register(struct belay__buffers *pool, struct io_uring *ring, unsigned count)
{
    int error = register_group(pool, ring, count, belay__buffers_group(pool));

    if (error < 0)
        return error;
    pool->count = count;
    for (int i = 0; i < BELAY__FIRST_BUFFERS; i++)
        belay__buffers_grow(pool);
    return 0;
}

void belay__buffers_revoke(struct belay__buffers *pool, struct io_uring *ring)
{
    if (!pool->revoked)
        pool->revoked = io_uring_unregister_buf_ring(ring, belay__buffers_group(pool)) == 0;
}

void belay__buffers_restore(struct belay__buffers *pool, struct io_uring *ring)
{
    uint16_t group = belay__buffers_group(pool) + 1;

    pool->ring->tail = 0;
    pool->awaited = pool->reads_left = 0;
    for (unsigned id = 0; id < pool->issued; id++)
        belay__buffers_give(pool, id);
    pool->revoked = register_group(pool, ring, pool->count, group) < 0;
    if (!pool->revoked)
        atomic_store_explicit(&pool->group, group, memory_order_relaxed);
}

void belay__buffers_unmap(struct belay__buffers *pool)
{
    if (pool->ring)
        munmap(pool->ring, pool->mapping_bytes);
}

void belay__buffers_grow(struct belay__buffers *pool)
{
    pool->in_demand = true;
    if (pool->issued < pool->count && !pool->awaited)
        belay__buffers_give(pool, pool->issued++);
}

void belay__buffers_note_shortage(struct belay__buffers *pool)
{
    if (pool->stale_receives)
        pool->stale_receives--;
    else if (!pool->revoked)
        belay__buffers_grow(pool);
}

int64_t belay__buffers_review(struct belay__buffers *pool)
{
    if (pool->issued <= BELAY__FIRST_BUFFERS)
        return BELAY_FOREVER;
    if (pool->reads_left) {
        pool->reads_left--;
        return 0;
    }

    int64_t now_ns = belay_now();
    if (pool->in_demand)
        pool->recall_ns = now_ns + SURPLUS_NS;
    pool->in_demand = false;
    if (now_ns < pool->recall_ns)
        return pool->recall_ns - now_ns;

    /* One rotation brings them all, unless a read fails or a receive keeps one. Then try later. */
    if (!pool->awaited)
        pool->awaited = pool->issued - BELAY__FIRST_BUFFERS;
    pool->reads_left = pool->awaited + BELAY__FIRST_BUFFERS;
    pool->recall_ns = now_ns + SURPLUS_NS;
    return 0;
}

void belay__buffers_withdraw(struct belay__buffers *pool)
{
    if (--pool->awaited)
        return;

    char *start = belay__buffers_at(pool, BELAY__FIRST_BUFFERS);
    char *end = belay__buffers_at(pool, pool->issued);

    start += -(uintptr_t)start % (uintptr_t)sysconf(_SC_PAGESIZE);
    if (start < end)
        madvise(start, (size_t)(end - start), MADV_DONTNEED); /* locked memory stays */
    pool->issued = BELAY__FIRST_BUFFERS;
    pool->reads_left = 0;
}
