/* Counted bytes that never change: a value, a job or a published message. */
#ifndef EXAMPLES_BLOB_H
#define EXAMPLES_BLOB_H

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct blob {
    atomic_size_t references;
    size_t size;
    char data[];
};

/* NULL if memory has run out. */
static inline struct blob *blob_new(const char *data, size_t size)
{
    struct blob *blob = malloc(sizeof *blob + size);

    if (blob) {
        atomic_init(&blob->references, 1);
        blob->size = size;
        memcpy(blob->data, data, size);
    }
    return blob;
}

static inline struct blob *blob_retain(struct blob *blob)
{
    atomic_fetch_add(&blob->references, 1);
    return blob;
}

static inline void blob_release(struct blob *blob)
{
    if (blob && atomic_fetch_sub(&blob->references, 1) == 1)
        free(blob);
}

/* The `dispose` of a channel of `struct blob *`. */
static inline void blob_dispose(void *context, void *item)
{
    (void)context;
    blob_release(*(struct blob **)item);
}

#endif
