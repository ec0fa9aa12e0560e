/* Topics. A publisher never waits: a subscriber whose mailbox overflows is cut off. */
#ifndef EXAMPLES_PUBSUB_H
#define EXAMPLES_PUBSUB_H

#include "blob.h"
#include "resp.h"

#include <belay.h>

/* One client. Start with zero and `conn`. */
struct subscriber {
    belay_stream *conn;
    belay_channel *mailbox;             /* of `struct blob *`, each a whole reply */
    atomic_size_t backlog_bytes;        /* publishers add, the client's task subtracts */
    struct subscription *subscriptions; /* only the client's task touches these two */
    size_t count;
};

/* These two add their replies to `output`. A NULL `topic` unsubscribes from all. */
int pubsub_subscribe(struct subscriber *subscriber, const redisReply *topic, struct buffer *output);
void pubsub_unsubscribe(struct subscriber *subscriber, const redisReply *topic,
                        struct buffer *output);

/* Returns the number of subscribers that it reached, or -ENOMEM. */
int pubsub_publish(const redisReply *topic, const redisReply *message);

/* Moves a message that came from the mailbox to `output`, and any that wait behind it. */
void pubsub_collect(struct subscriber *subscriber, struct blob *message, struct buffer *output);

/* For a client that has gone. */
void pubsub_leave(struct subscriber *subscriber);

/* Ends every subscription, and adds the messages that publishers were told had reached it. */
void pubsub_finish(struct subscriber *subscriber, struct buffer *output);

#endif
