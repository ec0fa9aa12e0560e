/*
 * Pipes, terminals and regular files. No regular file is ever "not ready", and yet any call on one
 * may wait for the disk. So its calls run on the blocking pool, and complete as a driver's would.
 */
#include "io/stream/stream.h"
#include "sched/base/libc.h"
#include "sched/runtime/blocking.h"
#include "sched/state/report.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { RECEIVED_BYTES = 64 * 1024 };

static int pull(int fd, void *context)
{
    const struct belay__pull_request *request = context;

    return belay__status_of(read(fd, request->buffer, request->size));
}

static int push(int fd, void *context)
{
    const struct belay__message *message = context;
    struct iovec pieces[BELAY__GATHERED_PIECES];

    if (message->file >= 0)
        return belay__send_file(fd, message);
    sigset_t mask = belay__sigpipe_block();
    int result = belay__status_of(writev(fd, pieces, (int)belay__gather(message, pieces)));
    belay__sigpipe_restore(&mask, result == -EPIPE);
    return result;
}

static void close_pipe(struct belay__closing closing)
{
    close(closing.fd);
}

const struct belay__transport belay__pipe_transport = {.pull = pull,
                                                       .push = push,
                                                       .close = close_pipe,
                                                       .await_input = belay__stream_poll_input,
                                                       .needs_nonblocking = true};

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

/* The pool stands in for a driver, which is all that an operation in flight points to. */
static const struct belay__io_type pool_type = {.cancel = cannot_cancel};
static struct belay__driver pool = {.type = &pool_type.driver};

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
    operation->io = (struct belay__io *)&pool;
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

/* It keeps the bytes even if the stream is closed, since the close moves the position back. */
static void received(struct belay__operation *receive, struct belay__completion completion)
{
    belay_stream *stream = BELAY_CONTAINER_OF(receive, belay_stream, receive);

    belay__descriptor_lock(&stream->descriptor);
    belay__descriptor_finished(&stream->descriptor, receive);
    belay__stream_take_in(stream, completion.data, completion.result);
    belay__descriptor_wake(&stream->descriptor, BELAY__READERS);
    belay__descriptor_unlock(&stream->descriptor);
}

static int start_receive(belay_stream *stream)
{
    if (stream->receive.io)
        return BELAY_STILL_WAITING;
    stream->receive.complete = received;
    return start(stream, &stream->receive, call_read, NULL);
}

static int call_write(int fd, void *message)
{
    return belay__transport_direct(&belay__file_transport)->push(fd, message);
}

static int start_send(belay_stream *stream, struct belay__message *message)
{
    /* The file's position is past what was read ahead, and so not where the program thinks. */
    if (stream->input.last || stream->receive.io)
        return -EBUSY;
    return start(stream, &stream->send, call_write, message);
}

/* A job that is in flight is still there: its completion needs the lock, and precedes its end. */
static bool withdraw_send(belay_stream *stream)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (!stream->send.io || !claim((struct offload *)(uintptr_t)stream->send.tag))
        return false;
    belay__descriptor_finished(&stream->descriptor, &stream->send);
    return true;
}

struct file_closing {
    int fd; /* -1 once it is closed */
    const belay_config *settings;
};

/* A network file system may say only now that a write has failed. */
static int close_file(void *context)
{
    struct file_closing *closing = context;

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

static void start_closing(struct belay__closing file)
{
    struct file_closing here = {file.fd, belay__settings_here()};
    struct file_closing *closing = here.settings ? malloc(sizeof *closing) : NULL;

    lseek(file.fd, -(off_t)file.unread, SEEK_CUR); /* for whoever shares the position */
    if (!closing) {
        close_file(&here);
        return;
    }
    *closing = here;
    belay__blocking_detach(belay_runtime_current(), "close", close_file, closing, end_closing);
}

const struct belay__transport belay__file_transport = {.push = push,
                                                       .close = start_closing,
                                                       .await_input = start_receive,
                                                       .start_send = start_send,
                                                       .withdraw_send = withdraw_send,
                                                       .blocks = true};
