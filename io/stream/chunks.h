/*
 * A queue of bytes: the input or output buffer of a stream. An empty one takes no memory.
 *
 * It is a ring of chunks, so that what arrives never moves the bytes that a reader has peeked at.
 */
#ifndef BELAY_IO_STREAM_CHUNKS_H
#define BELAY_IO_STREAM_CHUNKS_H

#include <belay/base.h>

struct belay__chunk {
    struct belay__chunk *next; /* the last one's is the first */
    size_t start, end;         /* of the unread bytes; never equal */
    size_t capacity;
    size_t total; /* in the last chunk only: the unread bytes of them all */
    char bytes[];
};

/* Zero is empty. It is one word, since each idle connection has two. */
struct belay__chunks {
    struct belay__chunk *last;
};

static inline size_t belay__chunks_size(const struct belay__chunks *chunks)
{
    return chunks->last ? chunks->last->total : 0;
}

/* Returns false if memory has run out. */
bool belay__chunks_add(struct belay__chunks *chunks, const void *data, size_t size);

/* Removes `size` bytes, which it must have, and copies them to `buffer` unless that is NULL. */
void belay__chunks_take(struct belay__chunks *chunks, void *buffer, size_t size);

static inline void belay__chunks_clear(struct belay__chunks *chunks)
{
    belay__chunks_take(chunks, NULL, belay__chunks_size(chunks));
}

/* Moves everything into the first chunk. Returns false if memory has run out. */
bool belay__chunks_join(struct belay__chunks *chunks);

/* The unread bytes of the first chunk. There must be one. */
static inline const char *belay__chunks_front(const struct belay__chunks *chunks, size_t *size)
{
    const struct belay__chunk *first = chunks->last->next;

    *size = first->end - first->start;
    return first->bytes + first->start;
}

#endif
