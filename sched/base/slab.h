/*
 * A slab: an aligned mapping cut into blocks of one size class. Its header is found by masking a
 * block's address.
 *
 * A block is in use, on the free list, or *uncut*: free, with nothing written in it. The blocks
 * that start in one page are cut together. A *purge* gives the pages that no block in use overlaps
 * back to the kernel, and makes their blocks uncut again. So a survivor keeps only its own pages.
 */
#ifndef BELAY_SCHED_BASE_SLAB_H
#define BELAY_SCHED_BASE_SLAB_H

#include <belay/list.h>

#include "sched/base/atomics.h"
#include "sched/base/attributes.h"

enum {
    BELAY__PAGE_BYTES = 4096, /* the kernel's may be a multiple */
    BELAY__SLAB_PAGES = 64,
    BELAY__SLAB_BYTES = BELAY__SLAB_PAGES * BELAY__PAGE_BYTES,
    BELAY__SLAB_HEADER_BYTES = 128,
    BELAY__FINE_BLOCK_BYTES = 512, /* classes are 8 bytes apart up to here, then four a doubling */
    BELAY__SIZE_CLASSES = 94,
    BELAY__LARGEST_CLASS_BYTES = 80 * 1024, /* enough for any frame */
};

/* Only the owner touches a header, except that whoever has a block may read what is constant. */
struct belay__slab {
    ck_stack_entry_t *free;
    struct belay__pool *pool; /* constant */
    unsigned used;
    bool full;           /* it is neither current nor in a list of partly used slabs */
    bool recent;         /* it has been drawn on since the last sweep */
    unsigned size_class; /* constant while a block is in use, like `block_bytes` */
    size_t block_bytes;
    uint64_t uncut;         /* a bit for each page */
    unsigned touched_bytes; /* roughly what is resident */
    unsigned used_at_purge; /* UINT_MAX if it has been drawn on since */
    belay_link link;
    belay_link mapped;
};

BELAY__INLINE unsigned belay__size_class(size_t size)
{
    if (BELAY__LIKELY(size <= BELAY__FINE_BLOCK_BYTES))
        return (unsigned)(size + 7) / 8;
    unsigned doubling = 63U - (unsigned)__builtin_clzll(size - 1);
    return 61 + 4 * (doubling - 9) + (unsigned)((size - 1) >> (doubling - 2));
}

BELAY__INLINE struct belay__slab *belay__slab_of(void *block)
{
    return (struct belay__slab *)((char *)block - (uintptr_t)block % BELAY__SLAB_BYTES);
}

BELAY__INLINE void *belay__slab_take(struct belay__slab *slab)
{
    ck_stack_entry_t *block = slab->free;

    slab->free = block->next;
    slab->used++;
    return block;
}

/* Maps `size` zeroed bytes, a multiple of a slab's, aligned as a slab is. Returns NULL if it
 * cannot. */
struct belay__slab *belay__slab_map(size_t size);

/* Makes all of an unused slab into uncut blocks of a class. */
void belay__slab_format(struct belay__slab *slab, unsigned size_class);

/* Puts the next uncut blocks on the empty free list, in address order, if there are any. */
void belay__slab_cut(struct belay__slab *slab);

void belay__slab_purge(struct belay__slab *slab);

#endif
