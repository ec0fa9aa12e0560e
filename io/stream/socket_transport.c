/*
 * Sockets. Where the driver can receive, bytes come in one of three ways, by how the peer behaves:
 *
 *   a single receive      at first: it takes one buffer, and only when a reader has asked
 *   a multishot receive   once small messages keep finding a reader waiting: the cheapest, but it
 *                         has no back-pressure, so it is cancelled as soon as that stops being so
 *   a direct call         while more is known to be waiting; a plain read then skips the buffer
 *
 * Small sends join the driver's batch, where it has one. Large ones gain nothing by that.
 */
#include "io/stream/stream.h"

enum {
    RECEIVES_BEFORE_MULTISHOT = 2, /* so that a short connection never needs a cancel */
    READ_AHEAD_BYTES = 32 * 1024,  /* more than a reader asked for, which end a multishot receive */
    BATCHED_BYTES = 16 * 1024,
};

static int pull(int fd, void *context)
{
    const struct belay__pull_request *request = context;

    return belay__status_of(recv(fd, request->buffer, request->size, MSG_DONTWAIT));
}

BELAY__NOINLINE static int send_gathered(int fd, const struct belay__message *message)
{
    struct iovec pieces[BELAY__GATHERED_PIECES];
    struct msghdr header = {.msg_iov = pieces, .msg_iovlen = belay__gather(message, pieces)};

    return belay__status_of(sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static int push(int fd, void *context)
{
    const struct belay__message *message = context;
    size_t size = MIN(message->size, BELAY__TURN_BYTES);

    if (message->file >= 0)
        return belay__send_file(fd, message);
    if (message->count > 0)
        return send_gathered(fd, message);
    return belay__status_of(send(fd, message->data, size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

/* Chooses how the next bytes are to come, after a receive that got some. */
static void pace(belay_stream *stream, bool filled_buffer)
{
    struct belay__descriptor *descriptor = &stream->descriptor;

    if (BELAY__UNLIKELY(filled_buffer ||
                        belay__chunks_size(&stream->input) > stream->wanted + READ_AHEAD_BYTES)) {
        stream->small_receives = 0;
        belay__descriptor_set_ready(descriptor, BELAY__READERS, true);
        belay__operation_cancel(&stream->receive);
    } else if (stream->small_receives < RECEIVES_BEFORE_MULTISHOT &&
               descriptor->queues[BELAY__READERS].first) {
        stream->small_receives++;
    }
}

static void received(struct belay__operation *receive, struct belay__completion completion)
{
    belay_stream *stream = BELAY_CONTAINER_OF(receive, belay_stream, receive);
    struct belay__descriptor *descriptor = &stream->descriptor;

    belay__descriptor_lock(descriptor);
    if (completion.last)
        belay__descriptor_finished(descriptor, receive);

    if (BELAY__UNLIKELY(completion.result == -ENOBUFS)) {
        /* The bytes are still in the socket, and a direct call needs no pool. */
        belay__descriptor_set_ready(descriptor, BELAY__READERS, true);
    } else if (completion.result != -ECANCELED && !descriptor->error) {
        belay__stream_take_in(stream, completion.data, completion.result);
        pace(stream, completion.filled_buffer);
    }
    belay__descriptor_wake(descriptor, BELAY__READERS);
    belay__descriptor_unlock(descriptor);
}

/*
 * On Linux 6.16 to 6.18 a multishot receive can miss an end that comes right behind data. So a poll
 * for the hang-up runs beside it, and direct calls take over once that has fired.
 */
static int back_up_multishot_receive(belay_stream *stream)
{
    struct belay__descriptor *descriptor = &stream->descriptor;

    if (!belay__stream_has_hung_up(stream))
        return descriptor->covers[BELAY__HANGUP_WAITERS]
                   ? BELAY_STILL_WAITING
                   : belay__descriptor_poll(descriptor, BELAY__HANGUP_WAITERS);
    belay__descriptor_set_ready(descriptor, BELAY__READERS, true);
    belay__operation_cancel(&stream->receive);
    return BELAY_STILL_WAITING;
}

static int start_receive(belay_stream *stream)
{
    struct belay__descriptor *descriptor = &stream->descriptor;
    struct belay__io *io = belay__descriptor_driver(descriptor);

    stream->has_read = true;
    stream->receive.complete = received;
    stream->multishot =
        stream->small_receives >= RECEIVES_BEFORE_MULTISHOT && !belay__stream_has_hung_up(stream);
    int error =
        belay__io_type_of(io)->receive(io, &stream->receive, descriptor->fd, !stream->multishot);
    descriptor->in_flight += error == 0;
    return error;
}

static int await_input(belay_stream *stream)
{
    int error = 0;

    if (stream->receive.io)
        belay__descriptor_follow(&stream->descriptor, &stream->receive);
    else if (belay__io_type_of(belay__io_here())->receive)
        error = start_receive(stream);
    else
        return belay__descriptor_poll(&stream->descriptor, BELAY__READERS);
    return error ?: stream->multishot ? back_up_multishot_receive(stream) : BELAY_STILL_WAITING;
}

static int join_batch(belay_stream *stream, struct belay__message *message)
{
    struct belay__descriptor *descriptor = &stream->descriptor;
    struct belay__io *io = belay__io_here();
    const struct belay__io_type *driver = belay__io_type_of(io);

    if (!driver->send || message->size > BATCHED_BYTES || message->count > 0 ||
        message->file >= 0 || !belay__descriptor_is_ready(descriptor, BELAY__WRITERS) ||
        driver->send(io, &stream->send, descriptor->fd, message->data, message->size) < 0)
        return 0;
    descriptor->in_flight++;
    stream->sending = true;
    return BELAY_STILL_WAITING;
}

/* A send cannot leave its batch. If that is another worker's, which may be stuck, submit it. */
static bool submit_batch(belay_stream *stream)
{
    struct belay__io *io = stream->send.io;

    if (io && io != belay__io_here()) {
        belay__spin_unlock(&stream->descriptor.lock);
        belay__io_type_of(io)->flush(io);
        belay__descriptor_lock(&stream->descriptor);
    }
    return false;
}

#define SOCKET_TRANSPORT                                                                      \
    .pull = pull, .push = push, .close = belay__close_connection, .await_input = await_input, \
    .start_send = join_batch, .withdraw_send = submit_batch, .driver_receives = true,         \
    .hides_room = true

/* Other sockets stop a read short at boundaries of their own. */
const struct belay__transport belay__tcp_transport = {SOCKET_TRANSPORT, .acknowledges = true,
                                                      .short_pull_drains = true};
const struct belay__transport belay__socket_transport = {SOCKET_TRANSPORT};
