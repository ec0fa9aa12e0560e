#include "tests/faults/shortage.h"

#include "tests/support/harness.h"

#include <errno.h>
#include <hwloc.h>
#include <liburing.h>
#include <malloc.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

enum { MOST_BLOCKS = 4096, ERRORS = 64 };

static atomic_int requests, first_refused, first_granted_again;
static _Atomic uint64_t errors; /* a bit for each that was given */
static atomic_long mapped_bytes, threads;

/* The C library allocates too, so free() must tell our blocks from the rest. */
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t blocks[MOST_BLOCKS]; /* inverted, so that LeakSanitizer still sees a leak */
static int block_count;

void shortage_begin(int granted, int refused)
{
    requests = 0;
    errors = 0;
    first_refused = granted;
    first_granted_again = granted + refused;
}

bool shortage_end(void)
{
    first_granted_again = 0;
    return errors;
}

bool shortage_gave(int error)
{
    return error < 0 && -error < ERRORS && errors >> -error & 1;
}

long shortage_outstanding(void)
{
    pthread_mutex_lock(&blocks_lock);
    long count = block_count;
    pthread_mutex_unlock(&blocks_lock);
    return count + mapped_bytes + threads;
}

static bool refuses(int error)
{
    int request = requests++;

    if (request < first_refused || request >= first_granted_again)
        return false;
    errors |= UINT64_C(1) << error;
    errno = error;
    return true;
}

static void *remember(void *block)
{
    pthread_mutex_lock(&blocks_lock);
    EXPECT_LT(block_count, MOST_BLOCKS);
    blocks[block_count++] = ~(uintptr_t)block;
    pthread_mutex_unlock(&blocks_lock);
    return block;
}

static void *forget(void *block)
{
    pthread_mutex_lock(&blocks_lock);
    for (int i = 0; i < block_count; i++)
        if (blocks[i] == ~(uintptr_t)block)
            blocks[i] = blocks[--block_count];
    pthread_mutex_unlock(&blocks_lock);
    return block;
}

/* CMakeLists.txt finds each use of this macro, and has the linker redirect that function. */
#define WRAP(result, name, ...)                    \
    __typeof__(name) __real_##name, __wrap_##name; \
    result __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size)
{
    return refuses(ENOMEM) ? NULL : remember(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return refuses(ENOMEM) ? NULL : remember(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
    return refuses(ENOMEM) ? NULL : remember(__real_aligned_alloc(alignment, size));
}

WRAP(void *, memalign, size_t alignment, size_t size)
{
    return refuses(ENOMEM) ? NULL : remember(__real_memalign(alignment, size));
}

WRAP(void *, reallocarray, void *block, size_t count, size_t size)
{
    return refuses(ENOMEM) ? NULL : remember(__real_reallocarray(forget(block), count, size));
}

WRAP(char *, strdup, const char *text)
{
    return refuses(ENOMEM) ? NULL : remember(__real_strdup(text));
}

WRAP(void *, tsearch, const void *key, void **root, int (*compare)(const void *, const void *))
{
    return refuses(ENOMEM) ? NULL : __real_tsearch(key, root, compare);
}

WRAP(void, free, void *block)
{
    __real_free(forget(block));
}

WRAP(void *, mmap, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (refuses(ENOMEM))
        return MAP_FAILED;
    mapped_bytes += (long)size;
    return __real_mmap(address, size, protection, flags, fd, offset);
}

WRAP(int, munmap, void *address, size_t size)
{
    mapped_bytes -= (long)size;
    return __real_munmap(address, size);
}

struct start {
    void *(*function)(void *);
    void *argument;
};

static void *run_counted(void *argument)
{
    struct start start = *(struct start *)argument;

    __real_free(argument);
    void *result = start.function(start.argument);
    threads--;
    return result;
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*function)(void *), void *argument)
{
    if (refuses(EAGAIN))
        return EAGAIN;

    struct start *start = __real_malloc(sizeof *start);
    *start = (struct start){function, argument};
    threads++;
    return __real_pthread_create(thread, attributes, run_counted, start);
}

WRAP(int, hwloc_topology_init, hwloc_topology_t *topology)
{
    return refuses(ENOMEM) ? -1 : __real_hwloc_topology_init(topology);
}

WRAP(int, hwloc_topology_load, hwloc_topology_t topology)
{
    return refuses(ENOMEM) ? -1 : __real_hwloc_topology_load(topology);
}

WRAP(int, io_uring_queue_init_params, unsigned entries, struct io_uring *ring,
     struct io_uring_params *parameters)
{
    return refuses(EMFILE) ? -EMFILE : __real_io_uring_queue_init_params(entries, ring, parameters);
}

WRAP(struct io_uring_probe *, io_uring_get_probe_ring, struct io_uring *ring)
{
    return refuses(ENOMEM) ? NULL : __real_io_uring_get_probe_ring(ring);
}

WRAP(int, io_uring_ring_dontfork, struct io_uring *ring)
{
    return refuses(ENOMEM) ? -ENOMEM : __real_io_uring_ring_dontfork(ring);
}

WRAP(int, io_uring_register_buf_ring, struct io_uring *ring, struct io_uring_buf_reg *buffers,
     unsigned flags)
{
    return refuses(ENOMEM) ? -ENOMEM : __real_io_uring_register_buf_ring(ring, buffers, flags);
}

WRAP(int, io_uring_enter, unsigned fd, unsigned count, unsigned wanted, unsigned flags,
     sigset_t *signals)
{
    return count && refuses(EAGAIN) ? -EAGAIN
                                    : __real_io_uring_enter(fd, count, wanted, flags, signals);
}

WRAP(int, epoll_create1, int flags)
{
    return refuses(EMFILE) ? -1 : __real_epoll_create1(flags);
}

WRAP(int, epoll_ctl, int epoll, int operation, int fd, struct epoll_event *event)
{
    return operation == EPOLL_CTL_ADD && refuses(ENOSPC)
               ? -1
               : __real_epoll_ctl(epoll, operation, fd, event);
}

WRAP(int, eventfd, unsigned count, int flags)
{
    return refuses(EMFILE) ? -1 : __real_eventfd(count, flags);
}

WRAP(int, timerfd_create, int clock, int flags)
{
    return refuses(EMFILE) ? -1 : __real_timerfd_create(clock, flags);
}

WRAP(int, socket, int family, int type, int protocol)
{
    return refuses(EMFILE) ? -1 : __real_socket(family, type, protocol);
}

WRAP(int, socketpair, int family, int type, int protocol, int fds[2])
{
    return refuses(EMFILE) ? -1 : __real_socketpair(family, type, protocol, fds);
}

WRAP(int, pipe2, int fds[2], int flags)
{
    return refuses(EMFILE) ? -1 : __real_pipe2(fds, flags);
}
