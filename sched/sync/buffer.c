#include "sched/sync/buffer.h"

#include <belay/channel.h>

#include "sched/base/heap.h"

enum {
    LARGEST_RING_BYTES = 64 * 1024,
    SEGMENT_BYTES = 1024,
    SEGMENT_MIN_ITEMS = 4, /* unless they are very large */
};

static size_t items_per_segment(size_t item_size)
{
    if (item_size > LARGEST_RING_BYTES / SEGMENT_MIN_ITEMS)
        return 1;
    return SEGMENT_MIN_ITEMS + SEGMENT_BYTES / item_size;
}

static struct belay__segment *segment_new(const struct belay__buffer *buffer)
{
    if (buffer->segment_bytes > PTRDIFF_MAX - sizeof(struct belay__segment))
        return NULL;
    return belay__heap_alloc(sizeof(struct belay__segment) + buffer->segment_bytes);
}

static struct belay__cursor start_of(const struct belay__buffer *buffer,
                                     struct belay__segment *segment)
{
    return (struct belay__cursor){segment->items, segment->items + buffer->segment_bytes};
}

bool belay__buffer_init(struct belay__buffer *buffer, size_t item_size, size_t capacity)
{
    /* Items of no size need only counting, which a ring of no size does. */
    bool grows = item_size > 0 && capacity > 1 && capacity > LARGEST_RING_BYTES / item_size;
    size_t items = grows ? items_per_segment(item_size) : capacity;

    *buffer = (struct belay__buffer){.item_size = item_size, .segment_bytes = items * item_size};
    if (grows && capacity != BELAY_UNBOUNDED && capacity > PTRDIFF_MAX / item_size)
        return false;
    struct belay__segment *segment = segment_new(buffer);
    if (!segment)
        return false;
    segment->next = grows ? NULL : segment;
    buffer->first = buffer->last = segment;
    buffer->head = buffer->tail = start_of(buffer, segment);
    return true;
}

void belay__buffer_destroy(struct belay__buffer *buffer)
{
    while (buffer->first != buffer->last)
        belay__buffer_advance_head(buffer);
    belay__heap_free(buffer->first);
    belay__heap_free(buffer->spare);
}

bool belay__buffer_advance_tail(struct belay__buffer *buffer)
{
    struct belay__segment *segment = buffer->spare ? buffer->spare : segment_new(buffer);

    if (!segment)
        return false;
    buffer->spare = NULL;
    segment->next = NULL;
    buffer->last->next = segment;
    buffer->last = segment;
    buffer->tail = start_of(buffer, segment);
    return true;
}

void belay__buffer_advance_head(struct belay__buffer *buffer)
{
    belay__heap_free(buffer->spare);
    buffer->spare = buffer->first;
    buffer->first = buffer->first->next;
    buffer->head = start_of(buffer, buffer->first);
}
