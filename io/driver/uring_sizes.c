#include "io/driver/uring_sizes.h"

#include <liburing.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* The kernel sizes its cancel hash by the completion queue, and stops improving at 8192. */
    COMPLETIONS_PER_SUBMISSION = 32,
    MOST_COMPLETIONS = 16384,
    HEADER_BYTES = 1024, /* at most, of the queues' heads and tails */
};

static size_t pages_for(size_t bytes)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);

    return (bytes + page_bytes - 1) / page_bytes;
}

static size_t submission_pages(const struct belay__uring_sizes *sizes)
{
    return pages_for(sizes->submissions * sizeof(struct io_uring_sqe));
}

/* They also hold an index for each submission. */
static size_t completion_pages(const struct belay__uring_sizes *sizes)
{
    return pages_for(HEADER_BYTES + sizes->completions * sizeof(struct io_uring_cqe) +
                     sizes->submissions * sizeof(unsigned));
}

/* Only the list of the buffers is charged. */
static size_t buffer_pages(const struct belay__uring_sizes *sizes)
{
    return pages_for(sizes->buffers * sizeof(struct io_uring_buf));
}

bool belay__uring_sizes_shrink(struct belay__uring_sizes *sizes)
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

struct belay__uring_sizes belay__uring_sizes_for(const belay_config *settings, unsigned workers)
{
    unsigned completions = settings->ring_entries * COMPLETIONS_PER_SUBMISSION;
    struct belay__uring_sizes sizes = {
        .submissions = settings->ring_entries,
        .completions = completions < MOST_COMPLETIONS ? completions : MOST_COMPLETIONS,
        .buffers = settings->buffer_count,
    };
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
        return sizes;
    rlim_t share = limit.rlim_cur / (rlim_t)sysconf(_SC_PAGESIZE) / 2 / workers;
    while (submission_pages(&sizes) + completion_pages(&sizes) + buffer_pages(&sizes) > share &&
           belay__uring_sizes_shrink(&sizes))
        continue;
    return sizes;
}
