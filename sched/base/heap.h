/*
 * Memory that any thread may take or free, and that may outlive a runtime: handles, channels,
 * streams and whatever else a burst makes many of.
 *
 * malloc() keeps a burst's memory for as long as one block above it lives, and malloc_trim() holds
 * the locks that workers need until it has done everything. So this is a set of *arenas*, each a
 * pool behind a lock. A worker that frees into an arena sweeps it later, a slice at a time. Other
 * threads never sweep, so they shrink the slab as they free.
 *
 * In a program that has a leak checker, every block comes from malloc() for that to see.
 */
#ifndef BELAY_SCHED_BASE_HEAP_H
#define BELAY_SCHED_BASE_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As malloc(), calloc() and memalign(). The alignment is at most that of the largest frame. */
void *belay__heap_alloc(size_t size) __attribute__((malloc));
void *belay__heap_alloc_zeroed(size_t size) __attribute__((malloc));
void *belay__heap_alloc_aligned(size_t alignment, size_t size) __attribute__((malloc));

/* NULL is allowed. */
void belay__heap_free(void *block);

/*
 * Between these two the calling thread is a worker; if it `sweeps`, it calls belay__heap_tidy().
 * While there is no worker, the heap keeps no empty slab.
 */
void belay__heap_enter(unsigned worker, bool sweeps);
void belay__heap_leave(void);

/* As belay__pool_tidy(), for the arenas that the caller has freed into. */
int64_t belay__heap_tidy(int64_t now_ns);

#endif
