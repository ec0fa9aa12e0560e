#include "io/stream/layer.h"
#include "sched/state/runtime.h"

#include <string.h>
#include <unistd.h>

static struct belay__layer *layer_of(const belay_stream *stream)
{
    return BELAY_CONTAINER_OF(stream->transport, struct belay__layer, transport);
}

int belay__layer_pull(struct belay__layer *layer, void *buffer, size_t size)
{
    struct belay__pull_request pull = {layer->stream, buffer, size};
    size_t early = MIN(size, belay__chunks_size(&layer->unread));

    if (!early)
        return belay__transport_direct(layer->transport.lower)
            ->pull(layer->stream->descriptor.fd, &pull);
    belay__chunks_take(&layer->unread, buffer, early);
    return (int)early;
}

int belay__layer_push(struct belay__layer *layer, const void *data, size_t size)
{
    return belay__chunks_add(&layer->stream->output, data, size) ? 0 : -ENOMEM;
}

static int pull(int fd, void *context)
{
    const struct belay__pull_request *request = context;
    struct belay__layer *layer = layer_of(request->stream);

    (void)fd;
    return layer->decode(layer, request->buffer, request->size);
}

/* Copies the start of a message. Returns the count, or an error. */
static int flatten(const struct belay__message *message, char flat[static BELAY__LAYER_BYTES])
{
    size_t size = MIN(message->size, BELAY__LAYER_BYTES);

    if (message->file >= 0)
        return belay__status_of(pread(message->file, flat, size, message->offset)) ?: -ENODATA;
    memcpy(flat, message->data, size);
    for (size_t i = 0; i < message->count && size < BELAY__LAYER_BYTES; i++) {
        size_t part = MIN(message->pieces[i].iov_len, BELAY__LAYER_BYTES - size);

        if (part)
            memcpy(flat + size, message->pieces[i].iov_base, part);
        size += part;
    }
    return (int)size;
}

static int push(int fd, void *context)
{
    const struct belay__message *message = context;
    struct belay__layer *layer = layer_of(message->stream);
    char flat[BELAY__LAYER_BYTES];
    bool is_flat = message->file < 0 && !message->count;
    int size = is_flat ? (int)MIN(message->size, sizeof flat) : flatten(message, flat);

    (void)fd;
    return size < 0 ? size : layer->encode(layer, is_flat ? message->data : flat, size) ?: size;
}

static int end(belay_stream *stream)
{
    struct belay__layer *layer = layer_of(stream);
    int error = layer->ended ? 0 : stream->output_error ?: layer->end(layer);

    layer->ended = !error;
    return error;
}

size_t belay__layer_remove(belay_stream *stream)
{
    struct belay__layer *layer = layer_of(stream);
    size_t before = belay__chunks_size(&stream->output);

    if (!stream->cut && !stream->output_error && end(stream) < 0)
        stream->cut = true;
    stream->transport = layer->transport.lower;
    belay__chunks_clear(&layer->unread);
    layer->free(layer);
    return belay__chunks_size(&stream->output) - before;
}

static int attempt_add(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);
    struct belay__layer *layer = belay__io_wait_argument(wait);
    const struct belay__transport *lower = stream->transport;

    if (lower != &belay__tcp_transport && lower != &belay__socket_transport)
        return -EPROTOTYPE;
    if (stream->input_error || descriptor->queues[BELAY__WRITERS].first)
        return stream->input_error ?: -EBUSY;
    /* A receive in flight would put undecoded bytes in the input buffer. */
    belay__operation_cancel(&stream->receive);
    if (stream->receive.io)
        return BELAY_STILL_WAITING;

    layer->transport = (struct belay__transport){.pull = pull,
                                                 .push = push,
                                                 .shutdown = end,
                                                 .await_input = belay__stream_poll_input,
                                                 .lower = lower,
                                                 .acknowledges = lower->acknowledges};
    layer->stream = stream;
    layer->unread = stream->input;
    layer->ended = stream->shut_down;
    stream->transport = &layer->transport;
    stream->input = (struct belay__chunks){0};
    stream->input_ended = false; /* the kernel repeats a clean end */
    stream->runtime = stream->runtime ?: belay__runtime_retain(belay_runtime_current());
    belay__descriptor_set_ready(descriptor, BELAY__READERS, true);
    return 0;
}

belay_op belay__layer_add_op(belay_await *await, belay_stream *stream, struct belay__layer *layer)
{
    BELAY__DEFINE_IO_WAIT(type, "add a layer", BELAY__READERS, attempt_add, NULL);

    return belay__io_wait(await, &type, &stream->descriptor, layer);
}
