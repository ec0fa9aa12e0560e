#include "io/stream/chunks.h"
#include "sched/base/heap.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

/* So that bytes which arrive one at a time share a chunk. */
enum { LEAST_CAPACITY = 192 };

static struct belay__chunk *chunk_new(size_t capacity)
{
    struct belay__chunk *chunk = belay__heap_alloc(sizeof *chunk + capacity);

    if (chunk)
        *chunk = (struct belay__chunk){.next = chunk, .capacity = capacity};
    return chunk;
}

bool belay__chunks_add(struct belay__chunks *chunks, const void *data, size_t size)
{
    struct belay__chunk *chunk = chunks->last;

    assert(size > 0);
    if (!chunk || chunk->capacity - chunk->end < size) {
        chunk = chunk_new(size < LEAST_CAPACITY ? LEAST_CAPACITY : size);
        if (!chunk)
            return false;
        if (chunks->last) {
            chunk->total = chunks->last->total;
            chunk->next = chunks->last->next;
            chunks->last->next = chunk;
        }
        chunks->last = chunk;
    }
    memcpy(chunk->bytes + chunk->end, data, size);
    chunk->end += size;
    chunk->total += size;
    return true;
}

void belay__chunks_take(struct belay__chunks *chunks, void *buffer, size_t size)
{
    struct belay__chunk *last = chunks->last;

    assert(size <= belay__chunks_size(chunks));
    for (size_t done = 0; done < size;) {
        struct belay__chunk *chunk = last->next;
        size_t part = MIN(chunk->end - chunk->start, size - done);

        if (buffer)
            memcpy((char *)buffer + done, chunk->bytes + chunk->start, part);
        done += part;
        chunk->start += part;
        last->total -= part;
        if (chunk->start == chunk->end) {
            last->next = chunk->next;
            if (chunk == last)
                chunks->last = NULL;
            belay__heap_free(chunk);
        }
    }
}

bool belay__chunks_join(struct belay__chunks *chunks)
{
    size_t size = belay__chunks_size(chunks);

    if (!size || chunks->last->next == chunks->last)
        return true;

    /* The spare room keeps the copying linear for a reader that asks for ever more. */
    struct belay__chunk *whole = chunk_new(2 * size);
    if (!whole)
        return false;
    belay__chunks_take(chunks, whole->bytes, size);
    whole->end = whole->total = size;
    chunks->last = whole;
    return true;
}
