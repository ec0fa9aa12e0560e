/*
 * Writing a stream. No send ever waits in the kernel: one that finds no room fails at once, and the
 * writer waits for the descriptor's poll. So the count of bytes sent is always exact, a blocked
 * write lends the kernel nothing, and cancelling it needs no system call and no other worker.
 *
 * The output buffer holds what a transport has accepted and the kernel has not. It goes before any
 * other write, a shutdown or a close, and the descriptor sends it when no task is writing.
 *
 * The stream is `cut` whenever closing now would hide a missing or torn message.
 */
#include "io/stream/stream.h"
#include "sched/base/backoff.h"
#include "sched/base/libc.h"
#include "sched/state/runtime.h"

#include <limits.h>
#include <poll.h>
#include <sys/sendfile.h>

#define FIRST_PAUSE_NS BELAY_MS(20)
#define LONGEST_PAUSE_NS BELAY_SEC(60)

struct write {
    struct belay__message rest;
    unsigned unsent; /* the stream's count at its first try: the writes that it makes up for */
    bool partial;    /* any number of bytes will do */
    bool tried;      /* it has been first in the queue */
    bool begun;      /* some have been sent */
    bool started;    /* the stream's `send` was started for it, and the result is not yet counted */
    int64_t pause_ns; /* its latest wait for room, or 0 if bytes have moved since */
};

static void skip_empty_pieces(struct belay__message *rest)
{
    for (; rest->size == 0 && rest->count > 0; rest->pieces++, rest->count--) {
        rest->data = rest->pieces->iov_base;
        rest->size = rest->pieces->iov_len;
    }
}

static void advance(struct belay__message *rest, size_t sent)
{
    while (sent > 0) {
        size_t part = MIN(sent, rest->size);

        if (rest->file < 0)
            rest->data += part;
        rest->offset += (off_t)part;
        rest->size -= part;
        sent -= part;
        skip_empty_pieces(rest);
    }
}

size_t belay__gather(const struct belay__message *message,
                     struct iovec pieces[static BELAY__GATHERED_PIECES])
{
    size_t count = 1;

    pieces[0] = (struct iovec){(void *)message->data, MIN(message->size, BELAY__TURN_BYTES)};
    for (size_t room = BELAY__TURN_BYTES - pieces[0].iov_len;
         count < BELAY__GATHERED_PIECES && count <= message->count && room > 0; count++) {
        pieces[count] = message->pieces[count - 1];
        pieces[count].iov_len = MIN(pieces[count].iov_len, room);
        room -= pieces[count].iov_len;
    }
    return count;
}

/* What poll() reports though no event was asked for: POLLERR, POLLHUP or nothing. */
static int error_events_of(const belay_stream *stream)
{
    struct pollfd request = {.fd = stream->descriptor.fd};

    return poll(&request, 1, 0) > 0 ? request.revents : 0;
}

int belay__send_file(int fd, const struct belay__message *message)
{
    int size = (int)MIN(message->size, BELAY__TURN_BYTES);
    off_t offset = message->offset;
    sigset_t mask = belay__sigpipe_block();
    int result = belay__status_of(sendfile(fd, message->file, &offset, size));

    belay__sigpipe_restore(&mask, result != size && result != -EAGAIN);
    /* It sends piece by piece. If a later piece meets a reset, it returns only the count. */
    if (result > 0 && result < size && message->stream->transport->acknowledges &&
        error_events_of(message->stream) == POLLHUP)
        return -ECONNRESET;
    return result == 0 ? -ENODATA : result;
}

/* Whether the error is the connection's own, which its peer knows of already. */
static bool is_disconnection(int error)
{
    return error == -EPIPE || error == -ECONNRESET || error == -ETIMEDOUT ||
           error == -ECONNABORTED || error == -ECONNREFUSED || error == -EHOSTUNREACH ||
           error == -EHOSTDOWN || error == -ENETUNREACH || error == -ENONET;
}

/* A network file system fails with the same errors. The stream then shows no sign of trouble. */
static bool is_connections_error(const struct belay__message *message, int error)
{
    return is_disconnection(error) && (message->file < 0 || error_events_of(message->stream));
}

/* -EPIPE comes after the peer has ended its side cleanly, so it says nothing of the input. */
static void end_send(belay_stream *stream, int result)
{
    belay__stream_end_send(stream, is_disconnection(result) && result != -EPIPE ? result : 0);
}

void belay__stream_sent(struct belay__operation *send, struct belay__completion completion)
{
    belay_stream *stream = BELAY_CONTAINER_OF(send, belay_stream, send);

    belay__descriptor_lock(&stream->descriptor);
    belay__descriptor_finished(&stream->descriptor, send);
    stream->send_result = completion.result;
    end_send(stream, completion.result);
    belay__descriptor_wake(&stream->descriptor, BELAY__WRITERS);
    belay__descriptor_unlock(&stream->descriptor);
}

static inline int push(const struct belay__transport *transport, struct belay__message *message)
{
    belay_stream *stream = message->stream;

    stream->sending = true;
    int result = belay__descriptor_call(&stream->descriptor, BELAY__WRITERS,
                                        belay__transport_direct(transport)->push, message, 0);
    end_send(stream, is_connections_error(message, result) ? result : 0);
    return result;
}

BELAY__COLD int belay__stream_flush(struct belay__descriptor *descriptor)
{
    belay_stream *stream = belay__stream_of(descriptor);
    int result = 0;

    while (stream->output.last && result >= 0) {
        struct belay__message front = {.stream = stream, .file = -1};
        size_t size;

        front.data = belay__chunks_front(&stream->output, &size);
        front.size = size;
        result = push(belay__transport_base(stream->transport), &front);
        belay__chunks_take(&stream->output, NULL, MAX(result, 0));
    }
    if (is_disconnection(result))
        stream->output_error = result;
    else if (!stream->output.last && stream->shut_down)
        shutdown(descriptor->fd, SHUT_WR);
    descriptor->unflushed = stream->output.last && !is_disconnection(result);
    return MIN(result, 0);
}

static void count_partial(belay_stream *stream, size_t size)
{
    stream->partial = MIN((uint64_t)stream->partial + size, UINT_MAX);
}

/* One direct call, with the output buffer sent before it, and after it as far as that goes. */
static int push_and_flush(belay_stream *stream, struct belay__message *message)
{
    int result =
        BELAY__UNLIKELY(stream->output.last) ? belay__stream_flush(&stream->descriptor) : 0;

    if (result < 0)
        return result;
    result = push(stream->transport, message);
    if (BELAY__LIKELY(!stream->output.last) || result < 0)
        return result;

    size_t framing = belay__chunks_size(&stream->output) -
                     MIN(belay__chunks_size(&stream->output), (size_t)result);
    belay__stream_flush(&stream->descriptor);
    count_partial(stream, framing);
    return stream->output_error ?: result;
}

static void note_unsent(belay_stream *stream, const struct write *write)
{
    if (!write->partial && write->rest.size > 0 && !stream->output_error) {
        stream->cut = true;
        stream->unsent++;
        belay__stream_guard_exit(stream);
    }
}

/* Sees that the peer cannot take a message that was given up for a clean end. */
static void abandon(belay_stream *stream, const struct write *write)
{
    if (write->begun)
        belay__stream_cut(stream);
    else
        note_unsent(stream, write);
}

static int fail(belay_stream *stream, const struct write *write, int error)
{
    if (is_connections_error(&write->rest, error))
        stream->output_error = error;
    else
        abandon(stream, write);
    return error;
}

/* Counts the result of one send. Returns the await's status, or BELAY_STILL_WAITING to go on. */
static int account(belay_stream *stream, struct write *write, int result)
{
    if (BELAY__UNLIKELY(result < 0))
        return result == -EAGAIN ? BELAY_STILL_WAITING : fail(stream, write, result);

    write->begun = true;
    write->pause_ns = 0;
    advance(&write->rest, (size_t)result);
    if (!write->partial && write->rest.size > 0) {
        count_partial(stream, (size_t)result);
        return BELAY_STILL_WAITING;
    }
    stream->partial = 0;
    if (BELAY__UNLIKELY(stream->cut) && write->unsent == stream->unsent &&
        !stream->descriptor.error)
        stream->cut = false;
    return write->partial ? result : 0;
}

static int account_for_send(belay_stream *stream, struct write *write)
{
    write->started = false;
    return account(stream, write, stream->send_result);
}

/*
 * A socket announces room only when a third of its buffer is free, or more, which takes a slow
 * reader many seconds. It accepts bytes long before. So the writer also tries again by the clock.
 */
static int wait_for_room(belay_stream *stream, belay_wait *wait, struct write *write)
{
    int status = belay__descriptor_poll(&stream->descriptor, BELAY__WRITERS);

    if (status != BELAY_STILL_WAITING)
        return fail(stream, write, status);
    if (belay__transport_direct(belay__transport_base(stream->transport))->hides_room) {
        write->pause_ns = belay__backoff(write->pause_ns, FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
        belay_wake_at(wait, belay_now() + write->pause_ns);
    }
    return status;
}

/* Sends by direct calls, until the message is gone, the socket is full or the turn is used up. */
static int send_directly(belay_stream *stream, belay_wait *wait, struct write *write)
{
    bool may_block = write->rest.file >= 0 || stream->transport->needs_nonblocking;
    int error = may_block ? belay__stream_unblock(stream) : 0;

    if (error)
        return fail(stream, write, error);
    if (write->pause_ns)
        belay__descriptor_set_ready(&stream->descriptor, BELAY__WRITERS, true);
    for (size_t sent = 0; sent < BELAY__TURN_BYTES;) {
        int result = push_and_flush(stream, &write->rest);
        int status = account(stream, write, result);

        if (status != BELAY_STILL_WAITING)
            return status;
        if (result == -EAGAIN)
            return wait_for_room(stream, wait, write);
        sent += (size_t)result;
    }
    return belay__io_wait_yield(wait);
}

static int go_on_writing(belay_stream *stream, belay_wait *wait, struct write *write)
{
    const struct belay__transport *transport = stream->transport;
    bool may_start = transport->start_send;

    if (write->started) {
        int status = stream->send.io ? BELAY_STILL_WAITING : account_for_send(stream, write);

        if (status != BELAY_STILL_WAITING || write->started)
            return status;
        may_start = transport->blocks; /* only a direct call waits for room */
    } else if (BELAY__UNLIKELY(stream->output_error || write->rest.size == 0)) {
        return stream->output_error;
    }

    int status = may_start ? transport->start_send(stream, &write->rest) : 0;
    if (!status)
        return send_directly(stream, wait, write);
    write->started = status == BELAY_STILL_WAITING;
    return write->started ? status : fail(stream, write, status);
}

static int attempt_write(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);
    struct write *write = BELAY_WAIT_DATA(wait, struct write);

    if (!write->tried) {
        write->tried = true;
        write->unsent = stream->unsent;
        if (BELAY__UNLIKELY(!stream->runtime) && stream->transport->acknowledges)
            stream->runtime = belay__runtime_retain(belay_runtime_current());
    }
    int status = go_on_writing(stream, wait, write);
    if (BELAY__UNLIKELY(stream->partial || stream->exit_resets))
        belay__stream_guard_exit(stream);
    return status;
}

static int interrupt_write(struct belay__descriptor *descriptor, belay_wait *wait, int status)
{
    belay_stream *stream = belay__stream_of(descriptor);
    struct write *write = BELAY_WAIT_DATA(wait, struct write);

    if (write->started && !stream->transport->withdraw_send(stream)) {
        if (stream->send.io)
            return BELAY_STILL_WAITING;

        int outcome = account_for_send(stream, write);
        if (outcome >= 0) {
            belay__stream_guard_exit(stream);
            return outcome;
        }
    }
    if (write->begun || status == BELAY_CANCELLED)
        abandon(stream, write);
    return status;
}

static belay_op refuse(belay_stream *stream, const struct write *write, int status)
{
    belay__descriptor_lock(&stream->descriptor);
    note_unsent(stream, write);
    belay__descriptor_unlock(&stream->descriptor);
    return belay_ready(status);
}

static inline belay_op start_write(belay_await *await, belay_stream *stream, struct write write)
{
    BELAY__DEFINE_IO_WAIT(type, "write", BELAY__WRITERS, attempt_write, interrupt_write);
    belay_wait *wait;
    int status = belay__io_wait_begin(await, &type, &stream->descriptor, &wait);

    if (BELAY__UNLIKELY(status < 0))
        return refuse(stream, &write, status);
    write.rest.stream = stream;
    *BELAY_WAIT_DATA(wait, struct write) = write;
    return belay__io_wait_enqueue(wait);
}

belay_op belay_write_op(belay_await *await, belay_stream *stream, const void *data, size_t size)
{
    belay_await_check_pointer(await, data);
    return start_write(await, stream,
                       (struct write){.rest = {.data = data, .size = size, .file = -1}});
}

belay_op belay_write_some_op(belay_await *await, belay_stream *stream, const void *data,
                             size_t size)
{
    struct write write = {.rest = {.data = data, .size = size, .file = -1}, .partial = true};

    belay_await_check_pointer(await, data);
    return start_write(await, stream, write);
}

belay_op belay_writev_op(belay_await *await, belay_stream *stream, const struct iovec *pieces,
                         size_t count)
{
    struct write write = {.rest = {.pieces = pieces, .count = count, .file = -1}};

    belay_await_check_pointer(await, pieces);
    for (size_t i = 0; i < count; i++)
        belay_await_check_pointer(await, pieces[i].iov_base);
    skip_empty_pieces(&write.rest);
    return start_write(await, stream, write);
}

belay_op belay_send_file_op(belay_await *await, belay_stream *stream, int fd, int64_t offset,
                            uint64_t size)
{
    struct write write = {.rest = {.size = size, .offset = offset, .file = fd}};

    if (fd < 0 && !belay_await_cancelled(await))
        return refuse(stream, &write, -EBADF);
    return start_write(await, stream, write);
}

static int attempt_shutdown(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);

    (void)wait;
    belay__spin_unlock(&descriptor->lock);
    int status = stream->transport->shutdown ? stream->transport->shutdown(stream) : 0;
    /* Otherwise a flush does this, behind the last byte. */
    if (status == 0 && !stream->output.last)
        status = belay__status_of(shutdown(descriptor->fd, SHUT_WR));
    belay__descriptor_lock(descriptor);

    if (status == 0 && !descriptor->error) {
        stream->cut = false;
        stream->shut_down = true;
        stream->output_error = -EPIPE;
        descriptor->unflushed = stream->output.last;
        belay__stream_guard_exit(stream);
    }
    return status;
}

belay_op belay_stream_shutdown_op(belay_await *await, belay_stream *stream)
{
    BELAY__DEFINE_IO_WAIT(type, "shutdown", BELAY__WRITERS, attempt_shutdown, NULL);

    return belay__io_wait(await, &type, &stream->descriptor, NULL);
}
