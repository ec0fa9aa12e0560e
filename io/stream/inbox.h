/*
 * The bytes that a stream has taken from the kernel and nobody has read yet. An empty inbox holds
 * no memory. The stream's lock guards it.
 *
 * It is a chain of chunks, so that what arrives never moves the bytes that a reader has peeked at.
 */
#ifndef BELAY_IO_STREAM_INBOX_H
#define BELAY_IO_STREAM_INBOX_H

#include <belay/base.h>

struct belay__chunk {
    struct belay__chunk *next;
    size_t start, end; /* of the unread bytes; never equal */
    size_t capacity;
    char bytes[];
};

/* Zero is empty. */
struct belay__inbox {
    struct belay__chunk *first, *last;
    size_t size;
};

/* False if memory has run out. */
bool belay__inbox_add(struct belay__inbox *inbox, const void *data, size_t size);

/* Removes `size` bytes, which it must have, and copies them to `buffer` unless that is NULL. */
void belay__inbox_take(struct belay__inbox *inbox, void *buffer, size_t size);

/* Moves everything into the first chunk. False, with nothing changed, if memory has run out. */
bool belay__inbox_join(struct belay__inbox *inbox);

/* The unread bytes of the first chunk. The inbox must not be empty. */
static inline const char *belay__inbox_front(const struct belay__inbox *inbox, size_t *size)
{
    *size = inbox->first->end - inbox->first->start;
    return inbox->first->bytes + inbox->first->start;
}

#endif
