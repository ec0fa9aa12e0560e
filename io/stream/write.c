/*
 * Writing a stream. No send ever waits in the kernel: one that finds no room fails at once, and the
 * writer waits for the descriptor's poll. So the count of bytes sent is always exact, a blocked
 * write lends the kernel nothing, and cancelling it needs no system call and no other worker.
 *
 * Small sends join the driver's batch, where it has one. Large ones gain nothing by that.
 *
 * The stream is `cut` whenever closing now would hide a missing or torn message.
 */
#include "io/stream/stream.h"
#include "sched/base/sigpipe.h"
#include "sched/simulation/simulation.h"
#include "sched/state/runtime.h"

#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define FIRST_RETRY_NS BELAY_MS(20)

enum { BATCHED_BYTES = 16 * 1024 };

/* What is left of a message: `size` bytes from `data` or a file, and then `count` more pieces. */
struct write {
    const char *data;
    uint64_t size;
    const struct iovec *pieces;
    size_t count;
    off_t offset;
    int file;        /* -1 unless it is sending one */
    unsigned unsent; /* the stream's, when it was first tried: the writes that it makes up for */
    bool partial;    /* any number of bytes will do */
    bool tried;      /* it has been first in the queue */
    bool begun;      /* some have been sent */
    bool batched;    /* the stream's `send` was started for it, and the result is not yet counted */
    const belay_stream *stream;
    int64_t stalled_ns; /* since when a socket has taken none of it, or 0 */
};

/* Enough for most messages. More would fill the stack to no purpose. */
enum { GATHERED_PIECES = 256 };

static void skip_empty_pieces(struct write *write)
{
    for (; write->size == 0 && write->count > 0; write->pieces++, write->count--) {
        write->data = write->pieces->iov_base;
        write->size = write->pieces->iov_len;
    }
}

static void advance(struct write *write, size_t sent)
{
    write->begun = true;
    write->stalled_ns = 0;
    while (sent > 0) {
        size_t part = sent < write->size ? sent : write->size;

        if (write->file < 0)
            write->data += part;
        write->offset += (off_t)part;
        write->size -= part;
        sent -= part;
        skip_empty_pieces(write);
    }
}

/* Fills `pieces` with up to a turn's worth of the message. Returns how many it used. */
static size_t gather(const struct write *write, size_t first_size,
                     struct iovec pieces[static GATHERED_PIECES])
{
    size_t room = first_size < write->size ? 0 : BELAY__TURN_BYTES - first_size;
    size_t count = 1;

    pieces[0] = (struct iovec){(void *)write->data, first_size};
    for (; count < GATHERED_PIECES && count <= write->count && room > 0; count++) {
        pieces[count] = write->pieces[count - 1];
        if (pieces[count].iov_len > room)
            pieces[count].iov_len = room;
        room -= pieces[count].iov_len;
    }
    return count;
}

static int send_gathered(int fd, const struct write *write, size_t first_size)
{
    struct iovec pieces[GATHERED_PIECES];
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = gather(write, first_size, pieces)};

    return belay__status_of(sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static int write_gathered(int fd, const struct write *write, size_t first_size)
{
    struct iovec pieces[GATHERED_PIECES];
    size_t count = gather(write, first_size, pieces);
    sigset_t mask = belay__sigpipe_block();
    int result = belay__status_of(writev(fd, pieces, (int)count));

    belay__sigpipe_restore(&mask, result == -EPIPE);
    return result;
}

/* What poll() says of a connection unasked: POLLERR, POLLHUP or nothing. */
static int error_events_of(const belay_stream *stream)
{
    struct pollfd request = {.fd = stream->descriptor.fd};

    return poll(&request, 1, 0) > 0 ? request.revents : 0;
}

/* sendfile() sends piece by piece. If a later piece meets the error, it returns only the count. */
static bool has_swallowed_reset(const belay_stream *stream)
{
    return stream->kind == BELAY__STREAM_TCP && error_events_of(stream) == POLLHUP;
}

static int send_from_file(int fd, const struct write *write, size_t size)
{
    off_t offset = write->offset;
    sigset_t mask = belay__sigpipe_block();
    int result = belay__status_of(sendfile(fd, write->file, &offset, size));

    belay__sigpipe_restore(&mask, result != (int)size && result != -EAGAIN);
    if (result > 0 && result < (int)size && has_swallowed_reset(write->stream))
        return -ECONNRESET;
    return result == 0 ? -ENODATA : result;
}

static int call_kernel(int fd, void *context)
{
    const struct write *write = context;
    size_t size = write->size < BELAY__TURN_BYTES ? write->size : BELAY__TURN_BYTES;
    int error = belay__simulate_transfer(fd, &size);

    if (error)
        return error;
    if (write->file >= 0)
        return send_from_file(fd, write, size);
    if (!belay__stream_is_socket(write->stream))
        return write_gathered(fd, write, size);
    if (write->count > 0)
        return send_gathered(fd, write, size);
    return belay__status_of(send(fd, write->data, size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

/* Whether the error is the connection's own, which its peer knows of already. */
static bool is_disconnection(int error)
{
    return error == -EPIPE || error == -ECONNRESET || error == -ETIMEDOUT ||
           error == -ECONNABORTED || error == -ECONNREFUSED || error == -EHOSTUNREACH ||
           error == -EHOSTDOWN || error == -ENETUNREACH || error == -ENONET;
}

/* A network file system fails with the same errors. The stream then shows no sign of trouble. */
static bool is_connections_error(const struct write *write, int error)
{
    return is_disconnection(error) && (write->file < 0 || error_events_of(write->stream));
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

/* Whether the whole of the message is now in the driver's next batch. */
static bool join_batch(belay_stream *stream, struct write *write)
{
    struct belay__io *io = belay__io_here();
    const struct belay__io_type *driver = belay__io_type_of(io);

    if (!driver->send || write->size > BATCHED_BYTES || write->count > 0 || write->file >= 0 ||
        !belay__stream_is_socket(stream) ||
        !belay__descriptor_is_ready(&stream->descriptor, BELAY__WRITERS) ||
        driver->send(io, &stream->send, stream->descriptor.fd, write->data, write->size) < 0)
        return false;
    stream->descriptor.in_flight++;
    stream->sending = write->batched = true;
    return true;
}

static void note_unsent(belay_stream *stream, const struct write *write)
{
    if (!write->partial && write->size > 0 && !stream->output_error) {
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
    if (is_connections_error(write, error))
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

    advance(write, (size_t)result);
    if (!write->partial && write->size > 0) {
        stream->partial = MIN((uint64_t)stream->partial + (unsigned)result, UINT_MAX);
        return BELAY_STILL_WAITING;
    }
    stream->partial = 0;
    if (BELAY__UNLIKELY(stream->cut) && write->unsent == stream->unsent &&
        !stream->descriptor.error)
        stream->cut = false;
    return write->partial ? result : 0;
}

static int account_for_batch(belay_stream *stream, struct write *write)
{
    write->batched = false;
    return account(stream, write, stream->send_result);
}

/*
 * A socket announces room only when a third of its buffer is free, or more, which takes a slow
 * reader many seconds. It accepts bytes long before. So the writer also tries again by the clock,
 * less often the longer nothing has moved.
 */
static int wait_for_room(belay_stream *stream, belay_wait *wait, struct write *write)
{
    int status = belay__descriptor_poll(&stream->descriptor, BELAY__WRITERS);

    if (status != BELAY_STILL_WAITING)
        return fail(stream, write, status);
    /* A simulation would take the timer for progress, and put off its verdict on a deadlock. */
    if (!belay__stream_is_socket(stream) || belay__simulation_here())
        return status;

    int64_t now_ns = belay_now();
    write->stalled_ns = write->stalled_ns ?: now_ns;
    belay_wake_at(wait, now_ns + MAX(FIRST_RETRY_NS, (now_ns - write->stalled_ns) / 2));
    return status;
}

/* Sends by direct calls, until the message is gone, the socket is full or the turn is used up. */
static int send_directly(belay_stream *stream, belay_wait *wait, struct write *write)
{
    bool may_block = write->file >= 0 || stream->kind == BELAY__STREAM_PIPE;
    int error = may_block ? belay__stream_unblock(stream) : 0;

    if (error)
        return fail(stream, write, error);
    if (write->stalled_ns)
        belay__descriptor_set_ready(&stream->descriptor, BELAY__WRITERS, true);
    for (size_t sent = 0; sent < BELAY__TURN_BYTES;) {
        stream->sending = true;
        int result =
            belay__descriptor_call(&stream->descriptor, BELAY__WRITERS, call_kernel, write, 0);
        end_send(stream, is_connections_error(write, result) ? result : 0);

        int status = account(stream, write, result);
        if (status != BELAY_STILL_WAITING)
            return status;
        if (result == -EAGAIN)
            return wait_for_room(stream, wait, write);
        sent += (size_t)result;
    }
    return belay__io_wait_yield(wait);
}

static int send_to_file(belay_stream *stream, struct write *write)
{
    /* The file's position is past what was read ahead, and so not where the program thinks. */
    bool has_read_ahead = stream->input.size || stream->receive.io;
    int status = has_read_ahead ? -EBUSY : belay__offload_send(stream, call_kernel, write);

    write->batched = status == BELAY_STILL_WAITING;
    return write->batched ? status : fail(stream, write, status);
}

static int go_on_writing(belay_stream *stream, belay_wait *wait, struct write *write)
{
    if (write->batched) {
        int status = stream->send.io ? BELAY_STILL_WAITING : account_for_batch(stream, write);

        if (status != BELAY_STILL_WAITING || write->batched)
            return status;
    } else if (BELAY__UNLIKELY(stream->output_error || write->size == 0)) {
        return stream->output_error;
    } else if (join_batch(stream, write)) {
        return BELAY_STILL_WAITING;
    }
    if (BELAY__UNLIKELY(stream->kind == BELAY__STREAM_FILE))
        return send_to_file(stream, write);
    return send_directly(stream, wait, write);
}

static int attempt_write(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);
    struct write *write = BELAY_WAIT_DATA(wait, struct write);

    if (!write->tried) {
        write->tried = true;
        write->unsent = stream->unsent;
        if (BELAY__UNLIKELY(!stream->runtime) && stream->kind == BELAY__STREAM_TCP)
            stream->runtime = belay__runtime_retain(belay_runtime_current());
    }
    int status = go_on_writing(stream, wait, write);
    if (BELAY__UNLIKELY(stream->partial || stream->exit_resets))
        belay__stream_guard_exit(stream);
    return status;
}

/* Pushes through a send that sits in the batch of another worker, which may be stuck. */
static void submit_elsewhere(belay_stream *stream)
{
    struct belay__io *io = stream->send.io;

    if (!io || io == belay__io_here())
        return;
    belay__spin_unlock(&stream->descriptor.lock);
    belay__io_type_of(io)->driver.poll((struct belay__driver *)io, BELAY__POLL_RESCUE, 0);
    belay__descriptor_lock(&stream->descriptor);
}

static int interrupt_write(struct belay__descriptor *descriptor, belay_wait *wait, int status)
{
    belay_stream *stream = belay__stream_of(descriptor);
    struct write *write = BELAY_WAIT_DATA(wait, struct write);

    if (write->batched && stream->kind == BELAY__STREAM_FILE)
        write->batched = !belay__offload_withdraw_send(stream);
    if (write->batched) {
        submit_elsewhere(stream);
        if (stream->send.io)
            return BELAY_STILL_WAITING;

        int outcome = account_for_batch(stream, write);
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
    static const struct belay__io_wait_type type =
        BELAY__IO_WAIT_TYPE("write", BELAY__WRITERS, attempt_write, interrupt_write);
    belay_wait *wait;
    int status = belay__io_wait_begin(await, &type, &stream->descriptor, &wait);

    if (BELAY__UNLIKELY(status < 0))
        return refuse(stream, &write, status);
    write.stream = stream;
    *BELAY_WAIT_DATA(wait, struct write) = write;
    return belay__io_wait_enqueue(wait);
}

belay_op belay_write_op(belay_await *await, belay_stream *stream, const void *data, size_t size)
{
    belay_await_check_pointer(await, data);
    return start_write(await, stream, (struct write){.data = data, .size = size, .file = -1});
}

belay_op belay_write_some_op(belay_await *await, belay_stream *stream, const void *data,
                             size_t size)
{
    struct write write = {.data = data, .size = size, .file = -1, .partial = true};

    belay_await_check_pointer(await, data);
    return start_write(await, stream, write);
}

belay_op belay_writev_op(belay_await *await, belay_stream *stream, const struct iovec *pieces,
                         size_t count)
{
    struct write write = {.pieces = pieces, .count = count, .file = -1};

    belay_await_check_pointer(await, pieces);
    for (size_t i = 0; i < count; i++)
        belay_await_check_pointer(await, pieces[i].iov_base);
    skip_empty_pieces(&write);
    return start_write(await, stream, write);
}

belay_op belay_send_file_op(belay_await *await, belay_stream *stream, int fd, int64_t offset,
                            uint64_t size)
{
    struct write write = {.size = size, .offset = offset, .file = fd};

    if (fd < 0 && !belay_await_cancelled(await))
        return refuse(stream, &write, -EBADF);
    return start_write(await, stream, write);
}

static int attempt_shutdown(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);

    (void)wait;
    belay__spin_unlock(&descriptor->lock);
    int status = belay__status_of(shutdown(descriptor->fd, SHUT_WR));
    belay__descriptor_lock(descriptor);

    if (status == 0 && !descriptor->error) {
        stream->cut = false;
        stream->shut_down = true;
        stream->output_error = -EPIPE;
        belay__stream_guard_exit(stream);
    }
    return status;
}

belay_op belay_stream_shutdown_op(belay_await *await, belay_stream *stream)
{
    static const struct belay__io_wait_type type =
        BELAY__IO_WAIT_TYPE("shutdown", BELAY__WRITERS, attempt_shutdown, NULL);

    return belay__io_wait(await, &type, &stream->descriptor, NULL);
}
