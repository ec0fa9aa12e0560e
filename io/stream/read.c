/*
 * Reading a stream. Bytes go from the kernel to the stream's input buffer, and a reader takes them
 * only at the moment it succeeds, so a cancel has nothing to undo.
 *
 * They reach the input buffer in one of three ways, by how the peer behaves:
 *
 *   a single receive      at first: it takes one buffer, and only when a reader has asked
 *   a multishot receive    once small messages keep finding a reader waiting: the cheapest, but it
 *                         has no back-pressure, so it is cancelled as soon as that stops being so
 *   a direct call         while more is known to be waiting, and where the driver cannot receive;
 *                         a plain read then skips the input buffer
 *
 * So a stream that nobody reads leaves its data in the socket, and its peer is held back.
 */
#include "io/stream/stream.h"
#include "sched/scope/last_look.h"
#include "sched/simulation/simulation.h"
#include "sched/state/report.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum {
    /* How many calm rounds earn a multishot receive. Short connections so never need a cancel. */
    RECEIVES_BEFORE_MULTISHOT = 2,
    /* Unread bytes, beyond what a reader has asked for, that end a multishot receive. */
    READ_AHEAD_BYTES = 32 * 1024,
    /* For a direct call on behalf of the input buffer. It is on the stack. */
    SCRATCH_BYTES = 32 * 1024,
};

struct read {
    void *buffer; /* for a peek, its `const char **` */
    size_t size;
    const char *delimiter;
    size_t searched; /* bytes in which no delimiter starts */
};

struct call {
    const belay_stream *stream;
    void *buffer;
    size_t size;
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/*
 * The kernel tells only one caller of a reset, and shows the others a clean end. So such an end is
 * not believed until any send that may have been told has come back.
 */
static void end_input(belay_stream *stream, int error)
{
    stream->end_in_doubt = !error && stream->sending;
    if (stream->end_in_doubt)
        return;
    stream->input_ended = true;
    if (!stream->input_error)
        stream->input_error = error;
    belay__descriptor_wake(&stream->descriptor, BELAY__HANGUP_WAITERS);
}

void belay__stream_end_send(belay_stream *stream, int error)
{
    stream->sending = false;
    if (BELAY__UNLIKELY(error) && !stream->input_ended)
        stream->input_error = error;
    if (BELAY__UNLIKELY(stream->end_in_doubt)) {
        end_input(stream, 0);
        belay__descriptor_wake(&stream->descriptor, BELAY__READERS);
    }
}

/* Takes in the result of a receive or a direct call. */
static void take_in(belay_stream *stream, const void *data, int result)
{
    if (result <= 0)
        end_input(stream, result);
    else if (!stream->input_ended && !belay__chunks_add(&stream->input, data, (size_t)result))
        end_input(stream, -ENOMEM); /* there is now a gap, which nobody must read past */
}

/* Chooses how the next bytes are to come, after a receive that got some. */
static void pace(belay_stream *stream, bool filled_buffer)
{
    struct belay__descriptor *descriptor = &stream->descriptor;

    if (BELAY__UNLIKELY(filled_buffer || stream->input.size > stream->wanted + READ_AHEAD_BYTES)) {
        stream->small_receives = 0;
        belay__descriptor_set_ready(descriptor, BELAY__READERS, true);
        belay__operation_cancel(&stream->receive);
    } else if (stream->small_receives < RECEIVES_BEFORE_MULTISHOT &&
               descriptor->queues[BELAY__READERS].first) {
        stream->small_receives++;
    }
}

void belay__stream_received(struct belay__operation *receive, struct belay__completion completion)
{
    belay_stream *stream = BELAY_CONTAINER_OF(receive, belay_stream, receive);
    struct belay__descriptor *descriptor = &stream->descriptor;

    belay__descriptor_lock(descriptor);
    if (completion.last)
        belay__descriptor_finished(descriptor, receive);

    if (BELAY__UNLIKELY(completion.result == -ENOBUFS)) {
        /* The bytes are still in the socket, and a direct call needs no pool. */
        belay__descriptor_set_ready(descriptor, BELAY__READERS, true);
    } else if (stream->kind == BELAY__STREAM_FILE) {
        take_in(stream, completion.data, completion.result); /* a close gives it back */
    } else if (completion.result != -ECANCELED && !descriptor->error) {
        take_in(stream, completion.data, completion.result);
        pace(stream, completion.filled_buffer);
    }
    belay__descriptor_wake(descriptor, BELAY__READERS);
    belay__descriptor_unlock(descriptor);
}

static int call_kernel(int fd, void *context)
{
    const struct call *call = context;
    size_t size = call->size;
    int error = belay__simulate_transfer(fd, &size);

    if (error)
        return error;
    if (call->stream->kind == BELAY__STREAM_PIPE)
        return belay__status_of(read(fd, call->buffer, size));
    return belay__status_of(recv(fd, call->buffer, size, MSG_DONTWAIT));
}

static bool driver_receives(const belay_stream *stream)
{
    return belay__stream_is_socket(stream) && belay__io_type_of(belay__io_here())->receive;
}

/* Whether to make a direct call now. It must not overtake a receive. */
static bool should_call(const belay_stream *stream)
{
    return !stream->receive.io && !stream->input_ended && !stream->end_in_doubt &&
           !stream->descriptor.error && stream->kind != BELAY__STREAM_FILE &&
           belay__descriptor_is_ready(&stream->descriptor, BELAY__READERS);
}

/* A direct call. Returns its result, which may be -EAGAIN. */
static int call_directly(belay_stream *stream, void *buffer, size_t size)
{
    struct call call = {stream, buffer, size};
    /* Other kinds stop short at boundaries of their own, and a poll would not tell of the rest. */
    bool short_means_empty = stream->kind == BELAY__STREAM_TCP || driver_receives(stream);
    int error = stream->kind == BELAY__STREAM_PIPE ? belay__stream_unblock(stream) : 0;

    if (error)
        return error;
    stream->has_read = true;
    return belay__descriptor_call(&stream->descriptor, BELAY__READERS, call_kernel, &call,
                                  short_means_empty && !belay__simulation_here() ? (int)size : 0);
}

/* Out of queue, so that other reads do not pay for its stack. */
__attribute__((noinline)) static void pull_into_input(belay_stream *stream)
{
    char scratch[SCRATCH_BYTES];
    int result = call_directly(stream, scratch, sizeof scratch);

    if (result != -EAGAIN)
        take_in(stream, scratch, result);
}

static bool has_hung_up(const belay_stream *stream)
{
    return belay__descriptor_is_ready(&stream->descriptor, BELAY__HANGUP_WAITERS);
}

/*
 * On Linux 6.16 to 6.18 a multishot receive can miss an end that comes right behind data. So a poll
 * for the hang-up stands beside it, and direct calls take over once that has fired.
 */
static int back_up_multishot_receive(belay_stream *stream)
{
    struct belay__descriptor *descriptor = &stream->descriptor;

    if (!has_hung_up(stream))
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
    stream->multishot = stream->small_receives >= RECEIVES_BEFORE_MULTISHOT && !has_hung_up(stream);
    int error =
        belay__io_type_of(io)->receive(io, &stream->receive, descriptor->fd, !stream->multishot);
    descriptor->in_flight += error == 0;
    return error;
}

/* Bytes that came in time may be on their way through the driver. Only its last word tells. */
static int settle_receive(belay_stream *stream)
{
    if (stream->receive.io && stream->kind != BELAY__STREAM_FILE) {
        belay__operation_cancel(&stream->receive);
        belay__extend_last_look();
    }
    return BELAY_STILL_WAITING;
}

/* Sees that the readers are woken when more comes. Returns BELAY_STILL_WAITING, or an error. */
static int await_input(belay_stream *stream)
{
    struct belay__descriptor *descriptor = &stream->descriptor;

    if (BELAY__UNLIKELY(descriptor->error))
        return descriptor->error;
    if (BELAY__UNLIKELY(stream->end_in_doubt))
        return BELAY_STILL_WAITING;
    if (BELAY__UNLIKELY(belay__is_last_look()))
        return settle_receive(stream);
    if (BELAY__UNLIKELY(stream->kind == BELAY__STREAM_FILE))
        return stream->receive.io ? BELAY_STILL_WAITING : belay__offload_receive(stream);
    if (!stream->receive.io && !driver_receives(stream))
        return belay__descriptor_poll(descriptor, BELAY__READERS);

    int error = 0;
    if (stream->receive.io)
        belay__descriptor_follow(descriptor, &stream->receive);
    else
        error = start_receive(stream);
    if (error)
        return error;
    return stream->multishot ? back_up_multishot_receive(stream) : BELAY_STILL_WAITING;
}

/* Returns 0 once the input buffer has `size` bytes or the input has ended; else as await_input().
 */
static int fill(belay_stream *stream, belay_wait *wait, size_t size)
{
    size_t before = stream->input.size;

    stream->wanted = (unsigned)size;
    while (stream->input.size < size && !stream->input_ended) {
        if (!should_call(stream))
            return await_input(stream);
        if (stream->input.size >= before + BELAY__TURN_BYTES)
            return belay__io_wait_yield(wait);
        pull_into_input(stream);
    }
    return 0;
}

/* What a read gives when the input ends before it has all it needs. */
static int ended_early(const belay_stream *stream)
{
    if (stream->input_error)
        return stream->input_error;
    return stream->input.size ? -ENODATA : 0;
}

static int hand_over(belay_stream *stream, void *buffer, size_t size)
{
    stream->wanted = 0;
    belay__chunks_take(&stream->input, buffer, size);
    return (int)size;
}

static int read_some(belay_stream *stream, void *buffer, size_t size)
{
    if (stream->input.size)
        return hand_over(stream, buffer, smaller(size, stream->input.size));
    if (should_call(stream)) {
        int result = call_directly(stream, buffer, size);

        if (result > 0)
            return result;
        if (result != -EAGAIN)
            end_input(stream, result);
    }
    return stream->input_ended ? stream->input_error : await_input(stream);
}

static int attempt_read(struct belay__descriptor *descriptor, belay_wait *wait)
{
    const struct read *read = BELAY_WAIT_DATA(wait, struct read);

    return read_some(belay__stream_of(descriptor), read->buffer, read->size);
}

static int attempt_read_exactly(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);
    const struct read *read = BELAY_WAIT_DATA(wait, struct read);
    int status = fill(stream, wait, read->size);

    if (status)
        return status;
    if (stream->input.size < read->size)
        return ended_early(stream);
    return hand_over(stream, read->buffer, read->size);
}

/* The length through the first delimiter, 0 if there is none yet, or an error. */
static int search(struct belay__chunks *input, struct read *read)
{
    size_t delimiter_size = *read->delimiter ? strlen(read->delimiter) : 1;

    while (input->size) {
        size_t size;
        const char *front = belay__chunks_front(input, &size);

        size = smaller(size, read->size);
        const char *found =
            memmem(front + read->searched, size - read->searched, read->delimiter, delimiter_size);
        if (found)
            return (int)(found + delimiter_size - front);
        if (size == read->size)
            return -EMSGSIZE;
        read->searched = size - smaller(size, delimiter_size - 1);
        if (size == input->size)
            break;
        if (!belay__chunks_join(input))
            return -ENOMEM;
    }
    return 0;
}

static int attempt_read_until(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);
    struct read *read = BELAY_WAIT_DATA(wait, struct read);
    size_t before = stream->input.size;

    for (;;) {
        int status = search(&stream->input, read);

        if (status)
            return status < 0 ? status : hand_over(stream, read->buffer, (size_t)status);
        if (stream->input_ended)
            return ended_early(stream);
        if (stream->input.size >= before + BELAY__TURN_BYTES)
            return belay__io_wait_yield(wait);
        status = fill(stream, wait, stream->input.size + 1);
        if (status)
            return status;
    }
}

static int attempt_peek(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);
    const struct read *read = BELAY_WAIT_DATA(wait, struct read);
    const char **data = read->buffer;
    size_t size;
    int status = fill(stream, wait, read->size);

    if (status)
        return status;
    if (stream->input.size < read->size && stream->input_error)
        return stream->input_error;
    if (!stream->input.size) {
        *data = "";
        return 0;
    }
    belay__chunks_front(&stream->input, &size);
    if (size < read->size && !belay__chunks_join(&stream->input))
        return -ENOMEM;
    *data = belay__chunks_front(&stream->input, &size);
    stream->wanted = 0;
    return (int)smaller(size, INT_MAX);
}

static inline belay_op start_read(belay_await *await, const struct belay__io_wait_type *type,
                                  belay_stream *stream, struct read read, bool valid)
{
    belay_wait *wait;

    belay_await_check_pointer(await, read.buffer);
    int status = belay__io_wait_begin(await, type, &stream->descriptor, &wait);
    if (status < 0 || !valid)
        return belay_ready(status < 0 ? status : -EINVAL);
    *BELAY_WAIT_DATA(wait, struct read) = read;
    return belay__io_wait_enqueue(wait);
}

belay_op belay_read_op(belay_await *await, belay_stream *stream, void *buffer, size_t size)
{
    static const struct belay__io_wait_type type =
        BELAY__IO_WAIT_TYPE("read", BELAY__READERS, attempt_read, NULL);
    struct read read = {.buffer = buffer, .size = smaller(size, BELAY__TURN_BYTES)};

    return start_read(await, &type, stream, read, size > 0);
}

belay_op belay_read_exactly_op(belay_await *await, belay_stream *stream, void *buffer, size_t size)
{
    static const struct belay__io_wait_type type =
        BELAY__IO_WAIT_TYPE("read exactly", BELAY__READERS, attempt_read_exactly, NULL);
    struct read read = {.buffer = buffer, .size = size};

    return start_read(await, &type, stream, read, size <= INT_MAX);
}

belay_op belay_read_until_op(belay_await *await, belay_stream *stream, void *buffer, size_t size,
                             const char *delimiter)
{
    static const struct belay__io_wait_type type =
        BELAY__IO_WAIT_TYPE("read until", BELAY__READERS, attempt_read_until, NULL);
    struct read read = {.buffer = buffer, .size = smaller(size, INT_MAX), .delimiter = delimiter};

    belay_await_check_pointer(await, delimiter);
    return start_read(await, &type, stream, read, size > 0 && delimiter);
}

belay_op belay_peek_op(belay_await *await, belay_stream *stream, size_t at_least, const char **data)
{
    static const struct belay__io_wait_type type =
        BELAY__IO_WAIT_TYPE("peek", BELAY__READERS, attempt_peek, NULL);
    struct read read = {.buffer = data, .size = at_least};

    return start_read(await, &type, stream, read, at_least > 0 && at_least <= INT_MAX);
}

int belay_stream_consume(belay_stream *stream, size_t size)
{
    belay__descriptor_lock(&stream->descriptor);
    size_t buffered = stream->input.size;
    /* A reader in the queue remembers how far it has searched. */
    int error = stream->descriptor.queues[BELAY__READERS].first ? -EBUSY : 0;
    if (size > buffered)
        error = -EINVAL;
    if (!error)
        belay__chunks_take(&stream->input, NULL, size);
    belay__descriptor_unlock(&stream->descriptor);

    if (BELAY__UNLIKELY(error))
        belay__report(BELAY_REPORT_MISUSE, error,
                      "belay_stream_consume: of %zu bytes, with %zu buffered%s", size, buffered,
                      error == -EBUSY ? " and another task reading" : "");
    return error;
}

size_t belay_stream_buffered(belay_stream *stream)
{
    belay__descriptor_lock(&stream->descriptor);
    size_t size = stream->input.size;
    belay__descriptor_unlock(&stream->descriptor);
    return size;
}

static int check_hangup(struct belay__descriptor *descriptor, const belay_case *what)
{
    const belay_stream *stream = belay__stream_of(descriptor);
    struct pollfd hangup = {.fd = descriptor->fd, .events = POLLRDHUP};

    (void)what;
    if (stream->input_ended || stream->kind == BELAY__STREAM_FILE || has_hung_up(stream) ||
        (belay__is_last_look() && poll(&hangup, 1, 0) > 0))
        return 0;
    return belay__descriptor_poll(descriptor, BELAY__HANGUP_WAITERS);
}

static int attempt_hangup(struct belay__descriptor *descriptor, belay_wait *wait)
{
    (void)wait;
    return check_hangup(descriptor, NULL);
}

belay_op belay_wait_hangup_op(belay_await *await, belay_stream *stream)
{
    static const struct belay__io_wait_type type =
        BELAY__IO_WAIT_TYPE("hang-up", BELAY__HANGUP_WAITERS, attempt_hangup, NULL);

    return belay__io_wait(await, &type, &stream->descriptor, NULL);
}

static int check_readable(struct belay__descriptor *descriptor, const belay_case *what)
{
    belay_stream *stream = belay__stream_of(descriptor);

    (void)what;
    if (descriptor->queues[BELAY__READERS].first)
        return BELAY_STILL_WAITING;
    int status = fill(stream, NULL, 1); /* one call is enough, so it never yields */
    if (status)
        return status;
    return stream->input.size ? (int)smaller(stream->input.size, INT_MAX) : stream->input_error;
}

static int check_read(struct belay__descriptor *descriptor, const belay_case *what)
{
    int status = what->number ? check_readable(descriptor, what) : -EINVAL;

    if (status <= 0)
        return status;
    return hand_over(belay__stream_of(descriptor), what->item, smaller(status, what->number));
}

static int attempt_readable_case(const belay_case *what)
{
    return belay__case_attempt(what, check_readable);
}

static int attempt_read_case(const belay_case *what)
{
    return belay__case_attempt(what, check_read);
}

static int attempt_hangup_case(const belay_case *what)
{
    return belay__case_attempt(what, check_hangup);
}

static void watch_readable(belay_watch *watch)
{
    belay__case_watch(watch, check_readable);
}

static void watch_hangup(belay_watch *watch)
{
    belay__case_watch(watch, check_hangup);
}

/* A stream starts with its descriptor, and NULL stays NULL. */
_Static_assert(offsetof(belay_stream, descriptor) == 0, "a case's object is both");

belay_case belay_on_read(belay_stream *stream, void *buffer, size_t size)
{
    static const belay_case_type type = {"read", attempt_read_case, watch_readable,
                                         belay__case_unwatch, NULL};

    return (belay_case){stream ? &type : NULL, stream, buffer, (int64_t)smaller(size, INT_MAX)};
}

belay_case belay_on_readable(belay_stream *stream)
{
    static const belay_case_type type = {"readable", attempt_readable_case, watch_readable,
                                         belay__case_unwatch, NULL};

    return (belay_case){.type = stream ? &type : NULL, .object = stream};
}

belay_case belay_on_hangup(belay_stream *stream)
{
    static const belay_case_type type = {"hang-up", attempt_hangup_case, watch_hangup,
                                         belay__case_unwatch, NULL};

    return (belay_case){.type = stream ? &type : NULL, .object = stream};
}
