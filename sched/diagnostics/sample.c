#include "sched/diagnostics/sample.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sched/state/block.h"
#include "sched/state/report.h"
#include "sched/state/worker.h"

/* It has no padding, so that two can be compared. */
struct __attribute__((packed)) view {
    belay__frame header;
    belay__frame *frame;
    int budget;
    int64_t maintained_ns;
};

/* Reads a pointer that its worker may be changing, in memory that stays. The race is benign. */
__attribute__((no_sanitize("thread"), noinline)) static void *peek_pointer(const void *from)
{
    typedef void *__attribute__((may_alias)) any_pointer;

    return *(const volatile any_pointer *)from;
}

/* Copies the parts in their order. The bare call keeps sanitizers from checking them. */
static bool peek(const int pipe[2], struct view *view, const struct iovec *parts, size_t count)
{
    return syscall(SYS_writev, pipe[1], parts, count) == sizeof *view &&
           read(pipe[0], view, sizeof *view) == sizeof *view;
}

/*
 * A frame may be freed, and its memory reused, between the reading of its address and that of its
 * header. For the same address to be the newest again takes another call, and no two calls end
 * without spending budget. So of several equal views, at least one is of a live frame.
 */
static bool copy_frame(const int pipe[2], struct belay__worker *worker, struct belay__tcb *task,
                       belay__frame *copy)
{
    belay__frame *frame = peek_pointer(&task->frame);
    const struct iovec parts[] = {
        {frame, sizeof *frame},
        {&task->frame, sizeof task->frame},
        {&worker->await.belay__budget, sizeof(int)},
        {(void *)&worker->maintained_ns, sizeof(int64_t)},
    };
    struct view views[4];

    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        if (!peek(pipe, &views[i], parts, sizeof parts / sizeof *parts) ||
            views[i].frame != frame || memcmp(&views[i], &views[0], sizeof *views) != 0)
            return false;
    *copy = views[0].header;
    return true;
}

bool belay__sample_frame(struct belay__worker *worker, struct belay__tcb *task, belay__frame *copy)
{
    int pipe[2];

    belay__assert_locked(worker);
    if (pipe2(pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;
    bool copied = copy_frame(pipe, worker, task, copy);
    close(pipe[0]);
    close(pipe[1]);
    return copied;
}

void belay__report_long_turn(struct belay__worker *worker, uint64_t turn, int64_t ns)
{
    belay__frame frame = {.site = BELAY__NO_SITE};

    belay__worker_lock(worker);
    struct belay__tcb *task = peek_pointer(&worker->task);
    if (task && !belay__sample_frame(worker, task, &frame))
        frame.type = belay__task_first_frame(task)->type;
    bool same_turn =
        belay__relaxed(worker->turns) == turn && belay__relaxed(worker->mode) == BELAY__BUSY;
    worker->counts.stalls += same_turn;
    belay__worker_unlock(worker);

    if (same_turn)
        belay__report_to(&worker->runtime->settings, task ? &frame : NULL, BELAY_REPORT_STALL, 0,
                         "worker %u has gone %" PRId64 " ms without reaching an await",
                         worker->index, ns / BELAY_MS(1));
}
