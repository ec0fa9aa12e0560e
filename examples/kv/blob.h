/* Counted bytes that never change: a value, a job or a published message. */
#ifndef EXAMPLES_BLOB_H
#define EXAMPLES_BLOB_H

#include <belay.h>
#include <stdatomic.h>

struct blob {
    atomic_size_t references;
    size_t size;
    char data[];
};

/* NULL if memory has run out. */
struct blob *blob_new(const char *data, size_t size);
struct blob *blob_retain(struct blob *blob);
void blob_release(struct blob *blob);

/* An unbounded channel of `struct blob *`, or NULL. */
belay_channel *blob_channel_new(void);

/* Takes over the reference, even if it fails. Returns 0, or -ENOMEM as it does for NULL. */
int blob_send(belay_channel *channel, struct blob *blob);

/* NULL if the channel is empty or NULL. */
struct blob *blob_try_receive(belay_channel *channel);

#endif
