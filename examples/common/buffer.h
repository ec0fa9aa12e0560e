/* Bytes that grow at the end. */
#ifndef EXAMPLES_BUFFER_H
#define EXAMPLES_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Zero is empty. */
struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed; /* Memory ran out. It stays set, so one check can follow many additions. */
};

bool buffer_grow(struct buffer *buffer, size_t more);
void buffer_add_number(struct buffer *buffer, size_t number);

/* Leaves the buffer empty, and fit to use again. */
void buffer_free(struct buffer *buffer);

static inline void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0 || (size > buffer->capacity - buffer->size && !buffer_grow(buffer, size)))
        return;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

#endif
