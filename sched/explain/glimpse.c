#include "sched/explain/glimpse.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sched/worker.h"

/* It has no padding, so that two can be compared. */
struct __attribute__((packed)) view {
    belay__frame header;
    belay__frame *frame;
    int fuel;
    int64_t tended_ns;
};

/* Copies `size` bytes from the parts, in their order. */
static bool peek(void *to, size_t size, const struct iovec *parts, size_t count)
{
    return process_vm_readv(getpid(), &(struct iovec){to, size}, 1, parts, count, 0) ==
           (ssize_t)size;
}

static void *peek_pointer(void *from)
{
    void *pointer = NULL;

    return peek(&pointer, sizeof pointer, &(struct iovec){from, sizeof pointer}, 1) ? pointer
                                                                                    : NULL;
}

struct belay__task *belay__glimpse_task(struct belay__worker *worker)
{
    struct belay__task *task = peek_pointer(&worker->task);

    /* The kernel does not promise to copy a word in one piece. */
    return task == peek_pointer(&worker->task) ? task : NULL;
}

/*
 * A frame may be freed, and its memory reused, between the reading of its address and that of its
 * header. For the same address to be the newest again takes another call, and no two calls end
 * without burning fuel. So of several equal views, at least one is of a live frame.
 */
bool belay__glimpse_frame(struct belay__worker *worker, struct belay__task *task,
                          belay__frame *copy)
{
    belay__frame *frame = peek_pointer(&task->frame);
    const struct iovec parts[] = {
        {frame, sizeof *frame},
        {&task->frame, sizeof task->frame},
        {&worker->await.belay__fuel, sizeof(int)},
        {(void *)&worker->tended_ns, sizeof(int64_t)},
    };
    struct view views[4];

    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        if (!peek(&views[i], sizeof *views, parts, sizeof parts / sizeof *parts) ||
            views[i].frame != frame || memcmp(&views[i], &views[0], sizeof *views) != 0)
            return false;
    *copy = views[0].header;
    return true;
}
