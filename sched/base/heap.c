#include "sched/base/heap.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "sched/base/atomics.h"
#include "sched/base/pool.h"
#include "sched/base/spin.h"

enum { ARENAS = 64, WORKERS_ARENAS = 56, HEADER_BYTES = BELAY__SLAB_HEADER_BYTES };

struct arena {
    belay__spinlock lock;   /* for the rest */
    _Atomic int64_t due_ns; /* hint: a sweep is set for then, so there is nothing to do before */
    size_t used_bytes;
    struct belay__pool pool; /* set up on first use */
};

static struct arena arenas[ARENAS];

/* Relaxed: it is read under an arena's lock, which a thread takes after it has left. */
static atomic_uint workers;

static _Thread_local struct {
    struct arena *arena; /* where it allocates */
    bool sweeps;
    uint64_t untidy; /* a bit for each arena */
} this_thread;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): AddressSanitizer and LeakSanitizer define it */
extern void __lsan_do_leak_check(void) __attribute__((weak, visibility("default")));

static bool uses_malloc(void)
{
    return BELAY__MAX_BLOCK_BYTES == 0 || BELAY__UNLIKELY(__lsan_do_leak_check);
}

static void lock_all(void)
{
    for (unsigned i = 0; i < ARENAS; i++)
        belay__spin_lock(&arenas[i].lock);
}

static void unlock_all(void)
{
    for (unsigned i = 0; i < ARENAS; i++)
        belay__spin_unlock(&arenas[i].lock);
}

/* The child of a fork must not find an arena locked by a thread that it does not have. */
__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(lock_all, unlock_all, unlock_all);
}

static struct arena *own_arena(void)
{
    static atomic_uint threads; /* relaxed: it only hands out numbers */

    if (BELAY__UNLIKELY(!this_thread.arena)) {
        unsigned number = atomic_fetch_add_explicit(&threads, 1, memory_order_relaxed);

        this_thread.arena = &arenas[WORKERS_ARENAS + number % (ARENAS - WORKERS_ARENAS)];
    }
    return this_thread.arena;
}

static void *take_pooled(size_t size)
{
    struct arena *arena = own_arena();

    belay__spin_lock(&arena->lock);
    if (BELAY__UNLIKELY(!arena->pool.current[0]))
        belay__pool_init(&arena->pool);
    void *block = belay__pool_alloc(&arena->pool, size);
    if (block)
        arena->used_bytes += belay__slab_of(block)->block_bytes;
    belay__spin_unlock(&arena->lock);
    return block;
}

/* A block too large for any class is a mapping with a slab's header, and no pool. */
static void *take_mapped(size_t size)
{
    size_t mapped_bytes = roundup(HEADER_BYTES + size, BELAY__SLAB_BYTES);
    struct belay__slab *slab = belay__slab_map(mapped_bytes);

    if (!slab)
        return NULL;
    slab->block_bytes = mapped_bytes;
    return (char *)slab + HEADER_BYTES;
}

BELAY__NOINLINE void *belay__heap_alloc_aligned(size_t alignment, size_t size)
{
    if (size > PTRDIFF_MAX)
        return NULL;
    if (uses_malloc())
        return memalign(alignment, size);

    /* Up to the header's size, blocks are aligned as their own size is. */
    size =
        alignment > HEADER_BYTES ? size + alignment : (MAX(size, 1) + alignment - 1) & -alignment;
    char *block = size <= BELAY__LARGEST_CLASS_BYTES ? take_pooled(size) : take_mapped(size);
    return block ? block + (-(uintptr_t)block & (alignment - 1)) : NULL;
}

void *belay__heap_alloc(size_t size)
{
    return belay__heap_alloc_aligned(_Alignof(max_align_t), size);
}

void *belay__heap_alloc_zeroed(size_t size)
{
    void *block = belay__heap_alloc(size);

    return block ? memset(block, 0, size) : NULL;
}

/* For a free that no sweep will follow. Halving keeps the purges of one slab few. */
static bool is_to_shrink_now(const struct arena *arena, const struct belay__slab *slab)
{
    if (slab->used == 0 && !belay__relaxed(workers))
        return true;
    return arena->pool.touched_bytes > arena->used_bytes + BELAY__KEPT_BYTES &&
           arena->pool.current[slab->size_class] != slab &&
           slab->used * slab->block_bytes <= slab->touched_bytes / 4 &&
           slab->used <= slab->used_at_purge / 2;
}

static void put_back(struct belay__slab *slab, char *inside)
{
    struct arena *arena = BELAY_CONTAINER_OF(slab->pool, struct arena, pool);
    unsigned offset = (unsigned)(inside - (char *)slab) - HEADER_BYTES;
    void *block = inside - offset % (unsigned)slab->block_bytes;

    belay__spin_lock(&arena->lock);
    arena->used_bytes -= slab->block_bytes;
    arena->pool.stirred = true;
    belay__slab_put(&arena->pool, slab, block);
    if (this_thread.sweeps)
        this_thread.untidy |= UINT64_C(1) << (arena - arenas);
    else if (is_to_shrink_now(arena, slab))
        belay__pool_shrink(&arena->pool, slab);
    belay__spin_unlock(&arena->lock);
}

BELAY__NOINLINE void belay__heap_free(void *block)
{
    if (uses_malloc()) {
        free(block);
    } else if (block) {
        struct belay__slab *slab = belay__slab_of(block);

        if (BELAY__LIKELY(slab->pool))
            put_back(slab, block);
        else
            munmap(slab, slab->block_bytes);
    }
}

/* Returns when the arena next has work. One that is locked is left for later, not waited for. */
static int64_t tidy(struct arena *arena, int64_t now_ns)
{
    int64_t due_ns = belay__relaxed(arena->due_ns);

    if (now_ns < due_ns)
        return due_ns;
    if (!belay__spin_try_lock(&arena->lock))
        return now_ns;
    due_ns = belay__pool_tidy(&arena->pool, now_ns);
    belay__relaxed_set(arena->due_ns, arena->pool.sweep_ns);
    belay__spin_unlock(&arena->lock);
    return due_ns;
}

int64_t belay__heap_tidy(int64_t now_ns)
{
    int64_t next_ns = INT64_MAX;

    for (uint64_t rest = this_thread.untidy; rest && next_ns > now_ns; rest &= rest - 1) {
        int64_t due_ns = tidy(&arenas[__builtin_ctzll(rest)], now_ns);

        if (due_ns == INT64_MAX)
            this_thread.untidy &= ~(rest & -rest);
        next_ns = MIN(next_ns, due_ns);
    }
    return next_ns;
}

void belay__heap_enter(unsigned worker, bool sweeps)
{
    this_thread.arena = &arenas[worker % WORKERS_ARENAS];
    this_thread.sweeps = sweeps;
    atomic_fetch_add_explicit(&workers, 1, memory_order_relaxed);
}

/* It lets go of the lock between slices, since another runtime may be using the arena. */
static void shrink_all(struct arena *arena)
{
    for (bool begun = false, more = true; more; begun = true) {
        belay__spin_lock(&arena->lock);
        if (!begun)
            belay__pool_begin_sweep(&arena->pool);
        more = belay__pool_sweep(&arena->pool, true);
        belay__spin_unlock(&arena->lock);
    }
}

void belay__heap_leave(void)
{
    bool last = atomic_fetch_sub_explicit(&workers, 1, memory_order_relaxed) == 1;

    for (unsigned i = 0; i < ARENAS; i++)
        if (last || this_thread.untidy >> i & 1)
            shrink_all(&arenas[i]);
    this_thread.sweeps = false;
    this_thread.untidy = 0;
}
