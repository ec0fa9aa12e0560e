#include "blob.h"

#include <stdlib.h>
#include <string.h>

struct blob *blob_new(const char *data, size_t size)
{
    struct blob *blob = malloc(sizeof *blob + size);

    if (blob) {
        atomic_init(&blob->references, 1);
        blob->size = size;
        memcpy(blob->data, data, size);
    }
    return blob;
}

struct blob *blob_retain(struct blob *blob)
{
    atomic_fetch_add(&blob->references, 1);
    return blob;
}

void blob_release(struct blob *blob)
{
    if (blob && atomic_fetch_sub(&blob->references, 1) == 1)
        free(blob);
}

static void dispose(void *context, void *item)
{
    (void)context;
    blob_release(*(struct blob **)item);
}

belay_channel *blob_channel_new(void)
{
    return belay_channel_new(sizeof(struct blob *), BELAY_UNBOUNDED, .dispose = dispose);
}

int blob_send(belay_channel *channel, struct blob *blob)
{
    int status = blob ? belay_channel_try_send(channel, &blob) : -ENOMEM;

    if (status < 0)
        blob_release(blob);
    return status;
}

struct blob *blob_try_receive(belay_channel *channel)
{
    struct blob *blob;

    return channel && belay_channel_try_receive(channel, &blob) == 1 ? blob : NULL;
}
