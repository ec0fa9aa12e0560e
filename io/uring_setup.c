/*
 * Making and freeing a worker's ring.
 */
#include "io/uring.h"
#include "sched/topology/topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Newer than the headers of liburing 2.3. Debian backports them, so go by the feature bit. */
#define FEATURE_NO_IOWAIT (1U << 17)
#define ENTER_NO_IOWAIT (1U << 7)

enum {
    /* The kernel sizes its cancel hash by the completion queue, and stops improving at 8192. */
    COMPLETIONS_PER_ENTRY = 32,
    MOST_COMPLETIONS = 16384,
    FIRST_BUFFERS = 32,
    CACHE_LINE = 64,
};

static const char *likely_cause(int error)
{
    switch (error) {
    case -EPERM:
    case -EACCES:
        return "a seccomp filter such as Docker's, or the sysctl kernel.io_uring_disabled, forbids "
               "it";
    case -ENOSYS:
        return "this kernel or sandbox does not have it";
    case -EINVAL:
        return "it needs Linux 6.1 or later";
    case -ENOMEM:
        return "memory, or lockable memory (ulimit -l), has run out";
    case -EMFILE:
    case -ENFILE:
        return "descriptors (ulimit -n) have run out";
    default:
        return "the kernel refused it";
    }
}

/*
 * Without SINGLE_ISSUER and DEFER_TASKRUN, so that another worker can serve the ring when its owner
 * is stuck. Some kernels charge rings to RLIMIT_MEMLOCK, and there a smaller one may still fit.
 */
static int open_ring(struct belay__uring *uring, unsigned entries)
{
    unsigned completions = entries * COMPLETIONS_PER_ENTRY;
    int error;

    if (completions > MOST_COMPLETIONS)
        completions = MOST_COMPLETIONS;
    do {
        struct io_uring_params params = {
            .flags = IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG |
                     IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE,
            .cq_entries = completions,
        };
        error = io_uring_queue_init_params(entries, &uring->ring, &params);
        completions /= 2;
    } while (error == -ENOMEM && completions >= entries);
    if (error < 0)
        return error;

    uring->sleep_flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    if (uring->ring.features & FEATURE_NO_IOWAIT)
        uring->sleep_flags |= ENTER_NO_IOWAIT;
    return 0;
}

/* Multishot receives have no feature bit, but came in the same release as this opcode. */
static int check_kernel(struct io_uring *ring)
{
    struct io_uring_probe *probe = io_uring_get_probe_ring(ring);

    if (!probe)
        return -ENOMEM;
    bool recent = io_uring_opcode_supported(probe, IORING_OP_SEND_ZC);
    io_uring_free_probe(probe);
    return recent ? 0 : -EINVAL;
}

static int open_pool(struct belay__buffers *pool, struct io_uring *ring,
                     const belay_config *settings)
{
    size_t ring_bytes = settings->buffer_count * sizeof(struct io_uring_buf);

    pool->count = settings->buffer_count;
    pool->buffer_bytes = settings->buffer_bytes;
    /* Most receives are short. An odd number of lines keeps them out of each other's cache sets. */
    pool->stride = (size_t)((pool->buffer_bytes + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
    pool->mapping_bytes = ring_bytes + pool->count * pool->stride;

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

    for (int i = 0; i < FIRST_BUFFERS; i++)
        belay__buffers_grow(pool);
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)pool->ring,
        .ring_entries = pool->count,
        .bgid = BELAY__BUFFERS_GROUP,
    };
    return io_uring_register_buf_ring(ring, &registration, 0);
}

/* Left alone, the kernel's helper threads would share the pinned worker's CPU. It is only a wish.
 */
static void place_kernel_threads(struct io_uring *ring, const struct belay__plan *plan,
                                 unsigned worker)
{
    struct belay__cpuset cpus;

    belay__plan_io_cpus(plan, worker, &cpus);
    io_uring_register_iowq_aff(ring, sizeof cpus.mask, cpus.mask);
}

static int set_up(struct belay__uring *uring, const belay_config *settings)
{
    int error = open_ring(uring, settings->ring_entries);

    if (error < 0) {
        uring->ring.ring_fd = -1;
        return error;
    }
    error = check_kernel(&uring->ring);
    /* A forked child could otherwise write requests into its parent's queue. */
    if (!error)
        error = io_uring_ring_dontfork(&uring->ring);
    if (!error)
        error = open_pool(&uring->pool, &uring->ring, settings);
    /* A filter may allow a ring to be made, but not to be used. */
    if (!error)
        error = io_uring_enter(uring->ring.ring_fd, 0, 0, 0, NULL);
    return error ? error : belay__io_prepare_thread();
}

int belay__uring_open(const belay_config *settings, const struct belay__plan *plan, unsigned worker,
                      struct belay__driver **driver, char *why, size_t why_size)
{
    struct belay__uring *uring = calloc(1, sizeof *uring);

    if (!uring) {
        snprintf(why, why_size, "no memory for the io_uring driver");
        return -ENOMEM;
    }
    uring->io.driver.type = &belay__uring_type.driver;
    uring->doorbell.fd = -1;

    int error = set_up(uring, settings);
    if (error < 0)
        snprintf(why, why_size, "cannot set up io_uring: %s", likely_cause(error));
    else
        error = belay__doorbell_open(&uring->doorbell, why, why_size);
    if (error < 0) {
        belay__uring_free(uring);
        return error;
    }
    place_kernel_threads(&uring->ring, plan, worker);
    *driver = &uring->io.driver;
    return 0;
}

void belay__uring_free(struct belay__uring *uring)
{
    if (uring->ring.ring_fd >= 0)
        io_uring_queue_exit(&uring->ring);
    if (uring->pool.ring)
        munmap(uring->pool.ring, uring->pool.mapping_bytes);
    belay__doorbell_close(&uring->doorbell);
    belay__table_free(&uring->table);
    free(uring);
}
