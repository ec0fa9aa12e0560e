/*
 * Making and freeing a worker's ring.
 *
 * Some kernels charge rings to RLIMIT_MEMLOCK, which is usually 8 MB for all of a user's processes
 * together, and none tells whether it does. So a runtime's rings aim to take half of that limit,
 * which leaves room for the process that replaces it.
 */
#include "io/driver/uring.h"
#include "sched/topology/topology.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* The kernel sizes its cancel hash by the completion queue, and stops improving at 8192. */
    COMPLETIONS_PER_SUBMISSION = 32,
    MOST_COMPLETIONS = 16384,
    HEADER_BYTES = 1024, /* at most, of the queues' heads and tails */
    MOST_NAPS = 20,
    NAP_US = 10 * 1000,
};

/* Each is a power of two. */
struct sizes {
    unsigned submissions, completions, buffers;
};

static size_t pages_for(size_t bytes)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);

    return (bytes + page_bytes - 1) / page_bytes;
}

static size_t submission_pages(const struct sizes *sizes)
{
    return pages_for(sizes->submissions * sizeof(struct io_uring_sqe));
}

/* They also hold an index for each submission. */
static size_t completion_pages(const struct sizes *sizes)
{
    return pages_for(HEADER_BYTES + sizes->completions * sizeof(struct io_uring_cqe) +
                     sizes->submissions * sizeof(unsigned));
}

/* Only the list of the buffers is charged. */
static size_t buffer_pages(const struct sizes *sizes)
{
    return pages_for(sizes->buffers * sizeof(struct io_uring_buf));
}

/* Halves the part that will be missed least. Returns false if each is down to one page. */
static bool shrink(struct sizes *sizes)
{
    /* Submissions go first, since they are made in small batches anyway. */
    if (submission_pages(sizes) > 1)
        sizes->submissions /= 2;
    else if (completion_pages(sizes) > buffer_pages(sizes))
        sizes->completions /= 2;
    else if (buffer_pages(sizes) > 1)
        sizes->buffers /= 2;
    else
        return false;
    return true;
}

/* Returns what the settings ask for, or less if that is more than a worker's share. */
static struct sizes sizes_for(const belay_config *settings, unsigned workers)
{
    unsigned completions = settings->ring_entries * COMPLETIONS_PER_SUBMISSION;
    struct sizes sizes = {
        .submissions = settings->ring_entries,
        .completions = completions < MOST_COMPLETIONS ? completions : MOST_COMPLETIONS,
        .buffers = settings->buffer_count,
    };
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
        return sizes;
    rlim_t share = limit.rlim_cur / (rlim_t)sysconf(_SC_PAGESIZE) / 2 / workers;
    while (submission_pages(&sizes) + completion_pages(&sizes) + buffer_pages(&sizes) > share &&
           shrink(&sizes))
        continue;
    return sizes;
}

/* What a worker will ask for next, when lockable memory is short. */
struct attempt {
    struct sizes sizes;
    unsigned naps;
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
 * Returns whether another try may succeed. The user's other rings may have left less than our
 * share, and those that have just been closed are still charged for some tens of milliseconds.
 */
static bool should_retry(struct attempt *attempt, int error)
{
    if (error != -ENOMEM)
        return false;
    if (shrink(&attempt->sizes))
        return true;
    if (attempt->naps++ >= MOST_NAPS)
        return false;
    usleep(NAP_US);
    return true;
}

/*
 * Without SINGLE_ISSUER and DEFER_TASKRUN, so that another worker can serve the ring when its owner
 * is stuck.
 */
static int open_ring(struct io_uring *ring, struct attempt *attempt)
{
    int error;

    do {
        struct io_uring_params params = {
            .flags = IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG |
                     IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE,
            .cq_entries = attempt->sizes.completions,
        };
        error = io_uring_queue_init_params(attempt->sizes.submissions, ring, &params);
    } while (should_retry(attempt, error));
    return error;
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

static int open_pool(struct belay__uring *uring, unsigned buffer_bytes, struct attempt *attempt)
{
    int error = belay__buffers_map(&uring->pool, attempt->sizes.buffers, buffer_bytes);

    if (error < 0)
        return error;
    do
        error = belay__buffers_register(&uring->pool, &uring->ring, attempt->sizes.buffers);
    while (should_retry(attempt, error));
    return error;
}

/* Left alone, the kernel's helper threads would share the worker's CPU. A refusal is harmless. */
static void place_kernel_threads(struct io_uring *ring, const struct belay__plan *plan,
                                 unsigned worker)
{
    struct belay__cpuset cpus;

    belay__plan_io_cpus(plan, worker, &cpus);
    io_uring_register_iowq_aff(ring, sizeof cpus.mask, cpus.mask);
}

static int set_up(struct belay__uring *uring, const belay_config *settings, unsigned workers)
{
    struct attempt attempt = {.sizes = sizes_for(settings, workers)};
    int error = open_ring(&uring->ring, &attempt);

    if (error < 0) {
        uring->ring.ring_fd = -1;
        return error;
    }
    /* A forked child could otherwise write requests into its parent's queue. */
    error = io_uring_ring_dontfork(&uring->ring) ?: check_kernel(&uring->ring) ?: open_pool(uring, settings->buffer_bytes, &attempt);
    if (!error && !(uring->ring.features & BELAY__FEATURE_NO_IOWAIT))
        error = belay__timerfd_open(&uring->io.timer);
    /* A filter may allow a ring to be made, but not to be used. */
    return error ?: io_uring_enter(uring->ring.ring_fd, 0, 0, 0, NULL);
}

int belay__uring_open(const belay_config *settings, const struct belay__plan *plan, unsigned worker,
                      struct belay__driver **driver, char *why, size_t why_size)
{
    struct belay__io *io = NULL;
    int error = belay__io_new(&io, sizeof(struct belay__uring), &belay__uring_type, why, why_size);
    if (error)
        return error;

    struct belay__uring *uring = (struct belay__uring *)io;
    error = set_up(uring, settings, plan->workers);
    if (error) {
        snprintf(why, why_size, "cannot set up io_uring: %s", likely_cause(error));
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
    belay__buffers_unmap(&uring->pool);
    belay__io_free(&uring->io);
}
