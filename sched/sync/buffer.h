/*
 * A channel's queue of items: a chain of equal segments. It takes no lock.
 *
 * A buffer of small capacity is a ring: one segment that follows itself. Any other gains and loses
 * segments, so its memory follows its length and growing never copies.
 */
#ifndef BELAY_SCHED_SYNC_BUFFER_H
#define BELAY_SCHED_SYNC_BUFFER_H

#include <belay/base.h>

#include <string.h>

struct belay__segment {
    struct belay__segment *next;
    _Alignas(max_align_t) unsigned char items[];
};

struct belay__cursor {
    unsigned char *at;
    unsigned char *end; /* Of its segment's items. */
};

struct belay__buffer {
    size_t item_size;
    size_t length;
    struct belay__cursor head; /* The oldest item. */
    struct belay__cursor tail; /* The place for the next. */
    size_t segment_bytes;
    struct belay__segment *first;
    struct belay__segment *last;
    struct belay__segment *spare; /* Saves an allocation for each lap of a short queue. */
};

/* `capacity` may be BELAY_UNBOUNDED. Returns false if memory has run out. */
bool belay__buffer_init(struct belay__buffer *buffer, size_t item_size, size_t capacity);
void belay__buffer_destroy(struct belay__buffer *buffer);

bool belay__buffer_advance_tail(struct belay__buffer *buffer);
void belay__buffer_advance_head(struct belay__buffer *buffer);

static inline void belay__copy_item(void *to, const void *from, size_t size)
{
    /* Pointers and integers are the usual items, and a call to memcpy costs more than they do. */
    if (size == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else
        memcpy(to, from, size);
}

/* The caller keeps within the capacity. Returns false if memory has run out. */
static inline bool belay__buffer_push(struct belay__buffer *buffer, const void *item)
{
    if (buffer->tail.at == buffer->tail.end) {
        if (BELAY__LIKELY(buffer->last->next == buffer->last))
            buffer->tail.at = buffer->last->items;
        else if (!belay__buffer_advance_tail(buffer))
            return false;
    }
    unsigned char *place = buffer->tail.at;
    buffer->tail.at += buffer->item_size;
    buffer->length++;
    belay__copy_item(place, item, buffer->item_size);
    return true;
}

/* Removes the oldest item, which must exist. It stays readable until the buffer is next used. */
static inline void *belay__buffer_pop(struct belay__buffer *buffer)
{
    if (buffer->head.at == buffer->head.end) {
        if (BELAY__LIKELY(buffer->first->next == buffer->first))
            buffer->head.at = buffer->first->items;
        else
            belay__buffer_advance_head(buffer);
    }
    unsigned char *item = buffer->head.at;
    buffer->head.at += buffer->item_size;
    buffer->length--;
    return item;
}

#endif
