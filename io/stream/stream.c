/*
 * The life of a stream: making, sharing, closing and giving back.
 */
#include "io/stream/stream.h"
#include "io/fd/socket.h"
#include "io/stream/layer.h"
#include "sched/base/heap.h"
#include "sched/state/runtime.h"

#include <belay/net.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool may_discard(const belay_stream *stream)
{
    return stream->transport->acknowledges && (!stream->adopted || stream->has_read);
}

static void stop(struct belay__descriptor *descriptor)
{
    belay_stream *stream = belay__stream_of(descriptor);

    belay__operation_cancel(&stream->receive);
    /* The close waits for the driver. An exit meanwhile, with input unread, would be a reset. */
    if (descriptor->error && descriptor->in_flight && stream->runtime && !stream->input_ended &&
        !stream->cut && may_discard(stream) && !descriptor->queues[BELAY__READERS].first)
        belay__discard_input(descriptor->fd, BELAY__TURN_BYTES);
}

static void unlock_and_close(struct belay__descriptor *descriptor, int fd)
{
    belay_stream *stream = belay__stream_of(descriptor);
    size_t end_mark = stream->transport->lower ? belay__layer_remove(stream) : 0;
    const struct belay__transport *transport = stream->transport;
    bool unblocked = stream->unblocked;
    struct belay__closing closing = {
        .fd = fd,
        .runtime = stream->runtime,
        .expendable = stream->partial,
        .output = stream->output,
        .end_mark = end_mark,
        .unread = belay__chunks_size(&stream->input),
        .acknowledges = stream->transport->acknowledges,
        .reset = stream->cut,
        .at_once = stream->aborted,
        .shut_down = stream->shut_down,
        .input_ended = stream->input_ended,
        .has_failed = stream->input_error || (stream->output_error && !stream->shut_down),
        .adopted = stream->adopted,
        .may_discard = may_discard(stream),
    };

    if (closing.acknowledges && closing.reset && !closing.at_once &&
        stream->descriptor.references) {
        closing.stream = stream;
        stream->descriptor.references++;
    }
    stream->runtime = NULL;
    stream->output = (struct belay__chunks){0};
    belay__spin_unlock(&descriptor->lock);
    if (unblocked)
        belay__nonblocking_end(fd);
    transport->close(closing);
}

static void destroy(struct belay__descriptor *descriptor)
{
    belay_stream *stream = belay__stream_of(descriptor);

    if (stream->runtime)
        belay__runtime_release(stream->runtime);
    belay__chunks_clear(&stream->input);
    belay__heap_free(stream);
}

belay_stream *belay__stream_new(int fd, const struct belay__transport *transport)
{
    static const struct belay__descriptor_type type = {stop, destroy, unlock_and_close,
                                                       belay__stream_flush};
    belay_stream *stream = belay__heap_alloc(sizeof *stream);

    if (!stream)
        return NULL;
    *stream = (belay_stream){
        .send.complete = belay__stream_sent,
        .transport = transport,
    };
    belay__descriptor_init(&stream->descriptor, &type, fd);
    return stream;
}

void belay_stream_close(belay_stream *stream)
{
    if (stream)
        belay__descriptor_close(&stream->descriptor);
}

void belay__stream_guard_exit(belay_stream *stream)
{
    bool resets = stream->cut || stream->partial;

    if (resets == stream->exit_resets || !stream->transport->acknowledges ||
        stream->descriptor.fd < 0)
        return;
    /* If the program has asked for a reset itself, that is not ours to take back. */
    stream->exit_resets = !belay__set_reset_on_close(stream->descriptor.fd, resets) && resets;
}

void belay__stream_cut(belay_stream *stream)
{
    stream->cut = true;
    belay__stream_guard_exit(stream);
    belay__descriptor_fail(&stream->descriptor, -ECONNABORTED);
}

void belay_stream_abort(belay_stream *stream)
{
    belay__descriptor_lock(&stream->descriptor);
    stream->aborted = true;
    belay__stream_cut(stream);
    belay__descriptor_unlock(&stream->descriptor);
}

belay_stream *belay_stream_retain(belay_stream *stream)
{
    belay__descriptor_retain(&stream->descriptor);
    return stream;
}

void belay_stream_release(belay_stream *stream)
{
    if (stream)
        belay__descriptor_release(&stream->descriptor);
}

int belay__stream_unblock(belay_stream *stream)
{
    int error = stream->may_block ? belay__nonblocking_begin(stream->descriptor.fd) : 0;

    if (stream->may_block && !error) {
        stream->may_block = false;
        stream->unblocked = true;
    }
    return error;
}

int belay_stream_adopt(belay_stream **stream, int fd)
{
    const struct belay__transport *transport;
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -errno;
    if (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)) {
        transport = &belay__pipe_transport;
    } else if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)) {
        transport = &belay__file_transport;
    } else {
        int family = S_ISSOCK(status.st_mode) ? belay__socket_adopt(fd, false) : -EINVAL;

        if (family < 0)
            return family;
        transport = belay__transport_for(family);
    }

    belay_stream *made = belay__stream_new(fd, transport);
    if (!made)
        return -ENOMEM;
    made->adopted = true;
    made->may_block = true;
    *stream = made;
    return 0;
}

static int wrap_pair(const int fds[2], const struct belay__transport *transport, belay_stream **one,
                     belay_stream **other)
{
    belay_stream *first = belay__stream_new(fds[0], transport);
    belay_stream *second = first ? belay__stream_new(fds[1], transport) : NULL;

    if (!second) {
        belay__heap_free(first);
        close(fds[0]);
        close(fds[1]);
        return -ENOMEM;
    }
    /* Either may be meant for a child process, so each stays blocking until we use it. */
    first->may_block = second->may_block = true;
    *one = first;
    *other = second;
    return 0;
}

int belay_pipe(belay_stream **reader, belay_stream **writer)
{
    int fds[2];

    if (pipe2(fds, O_CLOEXEC) < 0)
        return -errno;
    return wrap_pair(fds, &belay__pipe_transport, reader, writer);
}

int belay_stream_pair(belay_stream **one, belay_stream **other)
{
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return -errno;
    return wrap_pair(fds, &belay__socket_transport, one, other);
}

/* The descriptor leaves only once nothing is in flight, since a receive might still take bytes. */
static int attempt_detach(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);
    const belay_list *queues = descriptor->queues;

    if (stream->transport->lower || stream->input.last || queues[BELAY__READERS].first ||
        queues[BELAY__WRITERS].first || descriptor->selects.first || wait->link.previous ||
        wait->link.next)
        return -EBUSY;
    if (descriptor->in_flight) {
        belay__descriptor_cancel(descriptor);
        return BELAY_STILL_WAITING;
    }

    /* The kernel tells of a reset once, and knows nothing of a missing message. */
    if (stream->input_error || stream->cut)
        return stream->input_error ?: -ECONNABORTED;

    int fd = descriptor->fd;
    if (stream->unblocked)
        belay__nonblocking_end(fd);
    descriptor->fd = -1;
    belay__descriptor_fail(descriptor, -EBADF);
    return fd;
}

belay_op belay_stream_detach_op(belay_await *await, belay_stream *stream)
{
    BELAY__DEFINE_IO_WAIT(type, "detach", BELAY__HANGUP_WAITERS, attempt_detach, NULL);

    return belay__io_wait(await, &type, &stream->descriptor, NULL);
}

/* The lock keeps the descriptor's number from being reused. Returns 0 or the stream's error. */
static int lock(belay_stream *stream)
{
    belay__descriptor_lock(&stream->descriptor);
    return stream->descriptor.error;
}

static int unlock(belay_stream *stream, int status)
{
    belay__descriptor_unlock(&stream->descriptor);
    return status;
}

int belay_stream_fd(belay_stream *stream)
{
    return unlock(stream, lock(stream) ? -EBADF : stream->descriptor.fd);
}

int belay_stream_local_address(belay_stream *stream, belay_address *address)
{
    return unlock(stream,
                  lock(stream) ?: belay__socket_address(stream->descriptor.fd, false, address));
}

int belay_stream_peer_address(belay_stream *stream, belay_address *address)
{
    return unlock(stream,
                  lock(stream) ?: belay__socket_address(stream->descriptor.fd, true, address));
}

int belay_stream_set_option(belay_stream *stream, int level, int name, int value)
{
    return unlock(stream,
                  lock(stream) ?: belay__socket_set(stream->descriptor.fd, level, name, value));
}

int belay_stream_get_option(belay_stream *stream, int level, int name, int *value)
{
    return unlock(stream,
                  lock(stream) ?: belay__socket_get(stream->descriptor.fd, level, name, value));
}
