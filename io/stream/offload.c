/*
 * A stream on a regular file. No file is ever "not ready", and yet any call on one may wait for the
 * disk. So its receives and sends run on the blocking pool, and complete as a driver's would.
 */
#include "io/driver/driver.h"
#include "io/stream/stream.h"
#include "sched/runtime/blocking.h"
#include "sched/state/report.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { RECEIVED_BYTES = 64 * 1024 };

struct offload {
    struct belay__operation *operation;
    int (*call)(int fd, void *context);
    int fd;
    void *context;
    atomic_bool claimed; /* by whichever of the pool and a withdrawal came first */
    bool ran;            /* the pool's */
    char received[];
};

static void cannot_cancel(struct belay__operation *operation)
{
    (void)operation;
}

static void cannot_hurry(struct belay__driver *driver, enum belay__poll why, int64_t now_ns)
{
    (void)driver, (void)why, (void)now_ns;
}

static const struct belay__io_type pool_type = {.driver.poll = cannot_hurry,
                                                .cancel = cannot_cancel};
static struct belay__io pool = {.driver.type = &pool_type.driver};

/* A withdrawal's release pairs with the pool's acquire, which then frees the job. */
static bool claim(struct offload *offload)
{
    return !atomic_exchange_explicit(&offload->claimed, true, memory_order_acq_rel);
}

static int run(void *context)
{
    struct offload *offload = context;
    int result;

    offload->ran = claim(offload);
    if (!offload->ran)
        return 0;
    do
        result = offload->call(offload->fd, offload->context);
    while (result == -EINTR);
    return result;
}

static void complete(void *context, int result)
{
    struct offload *offload = context;
    /* A pool with no thread refuses with -EAGAIN, which a writer would take for a lack of room. */
    struct belay__completion completion = {offload->received, offload->ran ? result : -ENOMEM,
                                           .last = true};

    if (offload->ran || claim(offload))
        offload->operation->complete(offload->operation, completion);
    free(offload);
}

/* With no `context`, the call gets a buffer for what it receives. */
static int start(belay_stream *stream, struct belay__operation *operation,
                 int (*call)(int fd, void *context), void *context)
{
    struct offload *offload = malloc(sizeof *offload + (context ? 0 : RECEIVED_BYTES));

    if (!offload)
        return -ENOMEM;
    *offload = (struct offload){.operation = operation,
                                .call = call,
                                .fd = stream->descriptor.fd,
                                .context = context ?: offload->received};
    operation->io = &pool;
    operation->tag = (uintptr_t)offload;
    stream->descriptor.in_flight++;

    belay__spin_unlock(&stream->descriptor.lock);
    belay__blocking_detach(belay_runtime_current(), context ? "write" : "read", run, offload,
                           complete);
    belay__descriptor_lock(&stream->descriptor);
    return BELAY_STILL_WAITING;
}

static int call_read(int fd, void *buffer)
{
    return belay__status_of(read(fd, buffer, RECEIVED_BYTES));
}

int belay__offload_receive(belay_stream *stream)
{
    return start(stream, &stream->receive, call_read, NULL);
}

int belay__offload_send(belay_stream *stream, int (*call)(int fd, void *context), void *context)
{
    return start(stream, &stream->send, call, context);
}

/* A job that is in flight is still there: its completion needs the lock, and precedes its end. */
bool belay__offload_withdraw_send(belay_stream *stream)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (!stream->send.io || !claim((struct offload *)(uintptr_t)stream->send.tag))
        return false;
    belay__descriptor_finished(&stream->descriptor, &stream->send);
    return true;
}

struct closing {
    int fd; /* -1 once it is closed */
    const belay_config *settings;
};

/* A network file system may say only now that a write has failed. */
static int close_file(void *context)
{
    struct closing *closing = context;

    if (closing->fd >= 0 && close(closing->fd) < 0 && errno != EINTR)
        belay__report_to(closing->settings, NULL, BELAY_REPORT_ERROR, -errno,
                         "closing the file of a stream");
    closing->fd = -1;
    return 0;
}

/* The pool may have had no thread for it. */
static void end_closing(void *closing, int status)
{
    (void)status;
    close_file(closing);
    free(closing);
}

void belay__offload_close(int fd)
{
    struct closing here = {fd, belay__settings_here()};
    struct closing *closing = here.settings ? malloc(sizeof *closing) : NULL;

    if (!closing) {
        close_file(&here);
        return;
    }
    *closing = here;
    belay__blocking_detach(belay_runtime_current(), "close", close_file, closing, end_closing);
}
