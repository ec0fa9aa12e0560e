/*
 * How large each worker's ring is.
 *
 * Some kernels charge rings to RLIMIT_MEMLOCK, which is usually 8 MB for all of a user's processes
 * together, and none tells whether it does. So a runtime's rings aim to take half of that limit,
 * which leaves room for the process that replaces it.
 */
#ifndef BELAY_IO_DRIVER_URING_SIZES_H
#define BELAY_IO_DRIVER_URING_SIZES_H

#include <belay/config.h>

/* Each is a power of two. */
struct belay__uring_sizes {
    unsigned submissions;
    unsigned completions;
    unsigned buffers;
};

/* What the settings ask for, or less if that is more than a worker's share. */
struct belay__uring_sizes belay__uring_sizes_for(const belay_config *settings, unsigned workers);

/* Halves the part that will be missed least. Returns false if each is down to one page. */
bool belay__uring_sizes_shrink(struct belay__uring_sizes *sizes);

#endif
