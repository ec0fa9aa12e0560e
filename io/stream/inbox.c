#include "io/stream/inbox.h"
#include "sched/base/heap.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* So that bytes which arrive one at a time share a chunk. */
enum { LEAST_CAPACITY = 192 };

static struct belay__chunk *chunk_new(size_t capacity)
{
    struct belay__chunk *chunk = belay__heap_alloc(sizeof *chunk + capacity);

    if (chunk)
        *chunk = (struct belay__chunk){.capacity = capacity};
    return chunk;
}

bool belay__inbox_add(struct belay__inbox *inbox, const void *data, size_t size)
{
    struct belay__chunk *chunk = inbox->last;

    assert(size > 0);
    if (!chunk || chunk->capacity - chunk->end < size) {
        chunk = chunk_new(size < LEAST_CAPACITY ? LEAST_CAPACITY : size);
        if (!chunk)
            return false;
        *(inbox->last ? &inbox->last->next : &inbox->first) = chunk;
        inbox->last = chunk;
    }
    memcpy(chunk->bytes + chunk->end, data, size);
    chunk->end += size;
    inbox->size += size;
    return true;
}

void belay__inbox_take(struct belay__inbox *inbox, void *buffer, size_t size)
{
    assert(size <= inbox->size);
    inbox->size -= size;
    for (size_t done = 0; done < size;) {
        struct belay__chunk *chunk = inbox->first;
        size_t part = chunk->end - chunk->start;

        if (part > size - done)
            part = size - done;
        if (buffer)
            memcpy((char *)buffer + done, chunk->bytes + chunk->start, part);
        done += part;
        chunk->start += part;
        if (chunk->start == chunk->end) {
            inbox->first = chunk->next;
            belay__heap_free(chunk);
        }
    }
    if (!inbox->first)
        inbox->last = NULL;
}

bool belay__inbox_join(struct belay__inbox *inbox)
{
    size_t size = inbox->size;

    if (inbox->first == inbox->last)
        return true;

    /* The spare room keeps the copying linear for a reader that asks for ever more. */
    struct belay__chunk *whole = chunk_new(2 * size);
    if (!whole)
        return false;
    belay__inbox_take(inbox, whole->bytes, size);
    whole->end = size;
    *inbox = (struct belay__inbox){whole, whole, size};
    return true;
}
