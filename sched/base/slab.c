#include "sched/base/slab.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { PAGE_BYTES = BELAY__PAGE_BYTES, HEADER_BYTES = BELAY__SLAB_HEADER_BYTES };

_Static_assert(sizeof(struct belay__slab) <= HEADER_BYTES, "the blocks follow the header");

static char *map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

struct belay__slab *belay__slab_map(size_t size)
{
    /* The kernel puts mappings side by side, so after one aligned slab the next is aligned too. */
    char *memory = map(size);
    if ((uintptr_t)memory % BELAY__SLAB_BYTES == 0)
        return (struct belay__slab *)memory;
    munmap(memory, size);

    memory = map(size + BELAY__SLAB_BYTES);
    if (!memory)
        return NULL;
    char *slab = (char *)belay__slab_of(memory + BELAY__SLAB_BYTES);
    size_t before = (size_t)(slab - memory);
    munmap(memory, before);
    if (before < BELAY__SLAB_BYTES)
        munmap(slab + size, BELAY__SLAB_BYTES - before);
    return (struct belay__slab *)slab;
}

static unsigned class_bytes(unsigned size_class)
{
    if (size_class <= BELAY__FINE_BLOCK_BYTES / 8)
        return size_class * 8;
    unsigned step = size_class - BELAY__FINE_BLOCK_BYTES / 8;
    return (4 + step % 4) << (7 + step / 4);
}

void belay__slab_format(struct belay__slab *slab, unsigned size_class)
{
    slab->size_class = size_class;
    slab->block_bytes = class_bytes(size_class);
    slab->free = NULL;
    slab->uncut = UINT64_MAX;
}

/* The offset of the first block that starts in or after a page; or else of the last block's end. */
static size_t first_block_from(const struct belay__slab *slab, size_t page)
{
    size_t size = slab->block_bytes;
    size_t before = page ? howmany(page * PAGE_BYTES - HEADER_BYTES, size) : 0;

    return HEADER_BYTES + size * MIN(before, (BELAY__SLAB_BYTES - HEADER_BYTES) / size);
}

void belay__slab_cut(struct belay__slab *slab)
{
    for (; !slab->free && slab->uncut; slab->uncut &= slab->uncut - 1) {
        size_t page = (size_t)__builtin_ctzll(slab->uncut);
        size_t start = first_block_from(slab, page);
        size_t stop = first_block_from(slab, page + 1);
        ck_stack_entry_t **end = &slab->free;

        for (size_t at = start; at < stop; at += slab->block_bytes) {
            *end = (ck_stack_entry_t *)((char *)slab + at);
            end = &(*end)->next;
        }
        *end = NULL;
        slab->touched_bytes = (unsigned)MIN(slab->touched_bytes + stop - start, BELAY__SLAB_BYTES);
    }
}

static size_t offset_of(const ck_stack_entry_t *block)
{
    return (uintptr_t)block % BELAY__SLAB_BYTES;
}

static void count_free(size_t free_bytes[static BELAY__SLAB_PAGES], size_t start, size_t stop)
{
    while (start < stop) {
        size_t page = start / PAGE_BYTES;
        size_t end = MIN(stop, (page + 1) * PAGE_BYTES);

        free_bytes[page] += end - start;
        start = end;
    }
}

/* A bit for each page that neither the header nor a block in use overlaps. */
static uint64_t idle_pages(const struct belay__slab *slab)
{
    size_t free_bytes[BELAY__SLAB_PAGES] = {0};
    uint64_t idle = 0;

    for (ck_stack_entry_t *block = slab->free; block; block = block->next)
        count_free(free_bytes, offset_of(block), offset_of(block) + slab->block_bytes);
    for (size_t page = 0; page < BELAY__SLAB_PAGES; page++)
        if (slab->uncut >> page & 1)
            count_free(free_bytes, first_block_from(slab, page), first_block_from(slab, page + 1));
    count_free(free_bytes, first_block_from(slab, BELAY__SLAB_PAGES), BELAY__SLAB_BYTES);
    for (size_t page = 0; page < BELAY__SLAB_PAGES; page++)
        idle |= (uint64_t)(free_bytes[page] == PAGE_BYTES) << page;
    return idle;
}

/* Makes the blocks that start in these pages uncut. Returns how many stay on the free list. */
static size_t uncut(struct belay__slab *slab, uint64_t pages)
{
    size_t listed = 0;

    slab->uncut |= pages;
    for (ck_stack_entry_t **at = &slab->free; *at;) {
        if (pages >> offset_of(*at) / PAGE_BYTES & 1) {
            *at = (*at)->next;
        } else {
            at = &(*at)->next;
            listed++;
        }
    }
    return listed;
}

static void give_back(struct belay__slab *slab, uint64_t pages)
{
    size_t unit = (size_t)getpagesize();

    while (pages) {
        uint64_t rest = pages & (pages + (pages & -pages)); /* without the lowest run of bits */
        size_t first = (size_t)__builtin_ctzll(pages);
        size_t count = (size_t)__builtin_popcountll(pages ^ rest);
        size_t start = roundup(first * PAGE_BYTES, unit);
        size_t stop = (first + count) * PAGE_BYTES / unit * unit;

        if (start < stop)
            madvise((char *)slab + start, stop - start, MADV_DONTNEED);
        pages = rest;
    }
}

void belay__slab_purge(struct belay__slab *slab)
{
    uint64_t idle = idle_pages(slab);
    size_t cut_bytes = (uncut(slab, idle) + slab->used) * slab->block_bytes;
    size_t kept_bytes = (size_t)__builtin_popcountll(~idle) * PAGE_BYTES;

    give_back(slab, idle);
    slab->touched_bytes = (unsigned)MAX(cut_bytes, kept_bytes);
    slab->used_at_purge = slab->used;
}
