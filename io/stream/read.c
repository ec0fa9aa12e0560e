/*
 * Reading a stream. Bytes go from the kernel to the stream's input buffer, and a reader takes them
 * only at the moment it succeeds, so a cancel has nothing to undo.
 * A stream that nobody reads leaves its data in the kernel, and its peer is held back.
 */
#include "io/stream/stream.h"
#include "sched/scope/last_look.h"
#include "sched/state/report.h"

#include <limits.h>
#include <string.h>

enum { SCRATCH_BYTES = 32 * 1024 }; /* on the stack, for a pull into the input buffer */

struct read {
    void *buffer; /* for a peek, its `const char **` */
    size_t size;
    const char *delimiter;
    size_t searched; /* bytes in which no delimiter starts */
};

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
    belay__descriptor_hang_up(&stream->descriptor);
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

void belay__stream_take_in(belay_stream *stream, const void *data, int result)
{
    if (result <= 0)
        end_input(stream, result);
    else if (!stream->input_ended && !belay__chunks_add(&stream->input, data, (size_t)result))
        end_input(stream, -ENOMEM); /* there is now a gap, which nobody must read past */
}

/* Whether to make a direct call now. It must not overtake a receive. */
static bool should_pull(const belay_stream *stream)
{
    return !stream->receive.io && !stream->input_ended && !stream->end_in_doubt &&
           !stream->descriptor.error && !stream->transport->blocks &&
           belay__descriptor_is_ready(&stream->descriptor, BELAY__READERS);
}

/* Returns the result of a pull, which may be -EAGAIN. */
static int pull(belay_stream *stream, void *buffer, size_t size)
{
    const struct belay__transport *direct = belay__transport_direct(stream->transport);
    struct belay__pull_request request = {stream, buffer, size};
    /* A poll would not tell of bytes that a short pull left behind, but a receive finds them. */
    bool drains = direct->short_pull_drains ||
                  (direct->driver_receives && belay__io_type_of(belay__io_here())->receive);
    int error = stream->transport->needs_nonblocking ? belay__stream_unblock(stream) : 0;

    if (error)
        return error;
    stream->has_read = true;
    return belay__descriptor_call(&stream->descriptor, BELAY__READERS, direct->pull, &request,
                                  drains ? (int)size : 0);
}

/* Not inlined, so that other reads do not pay for its stack. */
BELAY__NOINLINE static void pull_into_input(belay_stream *stream)
{
    char scratch[SCRATCH_BYTES];
    int result = pull(stream, scratch, sizeof scratch);

    if (result != -EAGAIN)
        belay__stream_take_in(stream, scratch, result);
}

/* Bytes that came in time may be on their way through the driver. Its last completion tells. */
static int settle_receive(belay_stream *stream)
{
    if (stream->receive.io && !stream->transport->blocks) {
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
    return stream->transport->await_input(stream);
}

int belay__stream_poll_input(belay_stream *stream)
{
    return belay__descriptor_poll(&stream->descriptor, BELAY__READERS);
}

/* Returns 0 once `size` bytes are buffered or the input has ended; else as await_input(). */
static int fill(belay_stream *stream, belay_wait *wait, size_t size)
{
    size_t before = belay__chunks_size(&stream->input);

    stream->wanted = (unsigned)size;
    while (belay__chunks_size(&stream->input) < size && !stream->input_ended) {
        if (!should_pull(stream))
            return await_input(stream);
        if (belay__chunks_size(&stream->input) >= before + BELAY__TURN_BYTES)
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
    return belay__chunks_size(&stream->input) ? -ENODATA : 0;
}

static int hand_over(belay_stream *stream, void *buffer, size_t size)
{
    stream->wanted = 0;
    belay__chunks_take(&stream->input, buffer, size);
    return (int)size;
}

static int read_some(belay_stream *stream, void *buffer, size_t size)
{
    if (stream->input.last)
        return hand_over(stream, buffer, MIN(size, belay__chunks_size(&stream->input)));
    if (should_pull(stream)) {
        int result = pull(stream, buffer, size);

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
    if (belay__chunks_size(&stream->input) < read->size)
        return ended_early(stream);
    return hand_over(stream, read->buffer, read->size);
}

/* Returns the length through the first delimiter, 0 if there is none yet, or an error. */
static int search(struct belay__chunks *input, struct read *read)
{
    size_t delimiter_size = *read->delimiter ? strlen(read->delimiter) : 1;

    while (input->last) {
        size_t size;
        const char *front = belay__chunks_front(input, &size);

        size = MIN(size, read->size);
        const char *found =
            memmem(front + read->searched, size - read->searched, read->delimiter, delimiter_size);
        if (found)
            return (int)(found + delimiter_size - front);
        if (size == read->size)
            return -EMSGSIZE;
        read->searched = size - MIN(size, delimiter_size - 1);
        if (size == belay__chunks_size(input))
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
    size_t before = belay__chunks_size(&stream->input);

    for (;;) {
        int status = search(&stream->input, read);

        if (status)
            return status < 0 ? status : hand_over(stream, read->buffer, (size_t)status);
        if (stream->input_ended)
            return ended_early(stream);
        if (belay__chunks_size(&stream->input) >= before + BELAY__TURN_BYTES)
            return belay__io_wait_yield(wait);
        status = fill(stream, wait, belay__chunks_size(&stream->input) + 1);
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
    if (belay__chunks_size(&stream->input) < read->size && stream->input_error)
        return stream->input_error;
    if (!stream->input.last) {
        *data = "";
        return 0;
    }
    belay__chunks_front(&stream->input, &size);
    if (size < read->size && !belay__chunks_join(&stream->input))
        return -ENOMEM;
    *data = belay__chunks_front(&stream->input, &size);
    stream->wanted = 0;
    return (int)MIN(size, INT_MAX);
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
    BELAY__DEFINE_IO_WAIT(type, "read", BELAY__READERS, attempt_read, NULL);
    struct read read = {.buffer = buffer, .size = MIN(size, BELAY__TURN_BYTES)};

    return start_read(await, &type, stream, read, size > 0);
}

belay_op belay_read_exactly_op(belay_await *await, belay_stream *stream, void *buffer, size_t size)
{
    BELAY__DEFINE_IO_WAIT(type, "read exactly", BELAY__READERS, attempt_read_exactly, NULL);
    struct read read = {.buffer = buffer, .size = size};

    return start_read(await, &type, stream, read, size <= INT_MAX);
}

belay_op belay_read_until_op(belay_await *await, belay_stream *stream, void *buffer, size_t size,
                             const char *delimiter)
{
    BELAY__DEFINE_IO_WAIT(type, "read until", BELAY__READERS, attempt_read_until, NULL);
    struct read read = {.buffer = buffer, .size = MIN(size, INT_MAX), .delimiter = delimiter};

    belay_await_check_pointer(await, delimiter);
    return start_read(await, &type, stream, read, size > 0 && delimiter);
}

belay_op belay_peek_op(belay_await *await, belay_stream *stream, size_t at_least, const char **data)
{
    BELAY__DEFINE_IO_WAIT(type, "peek", BELAY__READERS, attempt_peek, NULL);
    struct read read = {.buffer = data, .size = at_least};

    return start_read(await, &type, stream, read, at_least > 0 && at_least <= INT_MAX);
}

int belay_stream_consume(belay_stream *stream, size_t size)
{
    belay__descriptor_lock(&stream->descriptor);
    size_t buffered = belay__chunks_size(&stream->input);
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
    size_t size = belay__chunks_size(&stream->input);
    belay__descriptor_unlock(&stream->descriptor);
    return size;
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
    return belay__chunks_size(&stream->input)
               ? (int)MIN(belay__chunks_size(&stream->input), INT_MAX)
               : stream->input_error;
}

static int check_read(struct belay__descriptor *descriptor, const belay_case *what)
{
    int status = what->number ? check_readable(descriptor, what) : -EINVAL;

    if (status <= 0)
        return status;
    return hand_over(belay__stream_of(descriptor), what->item, MIN((int64_t)status, what->number));
}

/* A stream starts with its descriptor, and NULL stays NULL. */
_Static_assert(offsetof(belay_stream, descriptor) == 0, "a case's object is both");

belay_case belay_on_read(belay_stream *stream, void *buffer, size_t size)
{
    static const struct belay__io_case_type type =
        BELAY__IO_CASE_TYPE("read", check_read, check_readable);

    return (belay_case){stream ? &type.base : NULL, stream, buffer, (int64_t)MIN(size, INT_MAX)};
}

belay_case belay_on_readable(belay_stream *stream)
{
    static const struct belay__io_case_type type =
        BELAY__IO_CASE_TYPE("readable", check_readable, check_readable);

    return (belay_case){.type = stream ? &type.base : NULL, .object = stream};
}
