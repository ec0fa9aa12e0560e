/*
 * Making and freeing a worker's ring.
 */
#include "io/driver/uring.h"
#include "io/driver/uring_sizes.h"
#include "sched/base/clock.h"
#include "sched/topology/topology.h"

#include <stdio.h>

enum { MOST_NAPS = 20, NAP_NS = 10 * 1000 * 1000 };

/* What a worker will ask for next, when lockable memory is short. */
struct attempt {
    struct belay__uring_sizes sizes;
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
    struct timespec nap = belay__timespec(NAP_NS);

    if (error != -ENOMEM)
        return false;
    if (belay__uring_sizes_shrink(&attempt->sizes))
        return true;
    if (attempt->naps++ >= MOST_NAPS)
        return false;
    nanosleep(&nap, NULL);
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
    struct attempt attempt = {.sizes = belay__uring_sizes_for(settings, workers)};
    int error = open_ring(&uring->ring, &attempt);

    if (error < 0) {
        uring->ring.ring_fd = -1;
        return error;
    }
    error = check_kernel(&uring->ring);
    /* A forked child could otherwise write requests into its parent's queue. */
    if (!error)
        error = io_uring_ring_dontfork(&uring->ring);
    if (!error)
        error = open_pool(uring, settings->buffer_bytes, &attempt);
    if (!error && !(uring->ring.features & BELAY__FEATURE_NO_IOWAIT))
        error = belay__timerfd_open(&uring->io.timer);
    /* A filter may allow a ring to be made, but not to be used. */
    if (!error)
        error = io_uring_enter(uring->ring.ring_fd, 0, 0, 0, NULL);
    return error;
}

int belay__uring_open(const belay_config *settings, const struct belay__plan *plan, unsigned worker,
                      struct belay__driver **driver, char *why, size_t why_size)
{
    struct belay__uring *uring = belay__io_new(sizeof *uring, &belay__uring_type, why, why_size);

    if (!uring)
        return -ENOMEM;

    int error = set_up(uring, settings, plan->workers);
    if (error < 0)
        snprintf(why, why_size, "cannot set up io_uring: %s", likely_cause(error));
    else
        error = belay__doorbell_open(&uring->io.doorbell, why, why_size);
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
    belay__buffers_unmap(&uring->pool);
    belay__io_free(&uring->io);
}
