/*
 * A queue of bytes: the input or output buffer of a stream. An empty one takes no memory.
 *
 * It is a chain of chunks, so that what arrives never moves the bytes that a reader has peeked at.
 */
#ifndef BELAY_IO_STREAM_CHUNKS_H
#define BELAY_IO_STREAM_CHUNKS_H

#include <belay/base.h>

struct belay__chunk {
    struct belay__chunk *next;
    size_t start, end; /* of the unread bytes; never equal */
    size_t capacity;
    char bytes[];
};

/* Zero is empty. */
struct belay__chunks {
    struct belay__chunk *first, *last;
    size_t size;
};

/* Returns false if memory has run out. */
bool belay__chunks_add(struct belay__chunks *chunks, const void *data, size_t size);

/* Removes `size` bytes, which it must have, and copies them to `buffer` unless that is NULL. */
void belay__chunks_take(struct belay__chunks *chunks, void *buffer, size_t size);

static inline void belay__chunks_clear(struct belay__chunks *chunks)
{
    belay__chunks_take(chunks, NULL, chunks->size);
}

/* Moves everything into the first chunk. Returns false if memory has run out. */
bool belay__chunks_join(struct belay__chunks *chunks);

/* The unread bytes of the first chunk. There must be one. */
static inline const char *belay__chunks_front(const struct belay__chunks *chunks, size_t *size)
{
    *size = chunks->first->end - chunks->first->start;
    return chunks->first->bytes + chunks->first->start;
}

#endif
