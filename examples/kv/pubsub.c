#include "pubsub.h"

#include "table.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_BACKLOG_BYTES = 32 * 1024 * 1024 };

struct topic {
    UT_hash_handle hh;
    belay_list subscriptions;
    char name[];
};

struct subscription {
    UT_hash_handle hh; /* in its subscriber, by the topic's name */
    belay_link link;   /* in its topic */
    struct topic *topic;
    struct subscriber *subscriber;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the topics and their lists */
static struct topic *topics;

static struct topic *find_topic(const redisReply *name)
{
    struct topic *topic;

    HASH_FIND(hh, topics, name->str, name->len, topic);
    return topic;
}

static struct topic *make_topic(const redisReply *name)
{
    struct topic *topic = find_topic(name);

    if (topic || !(topic = calloc(1, sizeof *topic + name->len)))
        return topic;
    memcpy(topic->name, name->str, name->len);
    HASH_ADD(hh, topics, name, name->len, topic);
    if (topic->hh.tbl)
        return topic;
    free(topic);
    return NULL;
}

static void leave_topic(struct subscription *subscription)
{
    struct topic *topic = subscription->topic;

    pthread_mutex_lock(&lock);
    belay_list_remove(&topic->subscriptions, &subscription->link);
    if (!topic->subscriptions.first) {
        HASH_DELETE(hh, topics, topic);
        free(topic);
    }
    pthread_mutex_unlock(&lock);
    free(subscription);
}

static int add_subscription(struct subscriber *subscriber, const redisReply *name)
{
    struct subscription *subscription = calloc(1, sizeof *subscription);

    if (!subscription)
        return -ENOMEM;
    subscription->subscriber = subscriber;
    pthread_mutex_lock(&lock);
    struct topic *topic = subscription->topic = make_topic(name);
    if (topic)
        belay_list_append(&topic->subscriptions, &subscription->link);
    pthread_mutex_unlock(&lock);
    if (!topic) {
        free(subscription);
        return -ENOMEM;
    }

    HASH_ADD_KEYPTR(hh, subscriber->subscriptions, topic->name, name->len, subscription);
    if (!subscription->hh.tbl) {
        leave_topic(subscription);
        return -ENOMEM;
    }
    subscriber->count++;
    return 0;
}

static void remove_subscription(struct subscriber *subscriber, struct subscription *subscription)
{
    HASH_DELETE(hh, subscriber->subscriptions, subscription);
    subscriber->count--;
    leave_topic(subscription);
}

static struct subscription *find_subscription(struct subscriber *subscriber, const redisReply *name)
{
    struct subscription *subscription;

    HASH_FIND(hh, subscriber->subscriptions, name->str, name->len, subscription);
    return subscription;
}

/* Adds the first two of the three parts of everything that a subscriber is sent. */
static void begin_notice(struct buffer *output, const char *kind, const char *topic, size_t size)
{
    resp_add_array(output, 3);
    resp_add_string(output, kind, strlen(kind));
    if (topic)
        resp_add_string(output, topic, size);
    else
        buffer_add_text(output, "$-1\r\n");
}

int pubsub_subscribe(struct subscriber *subscriber, const redisReply *topic, struct buffer *output)
{
    if (!subscriber->mailbox)
        subscriber->mailbox = blob_channel_new();
    if (!subscriber->mailbox ||
        (!find_subscription(subscriber, topic) && add_subscription(subscriber, topic) < 0))
        return -ENOMEM;
    begin_notice(output, "subscribe", topic->str, topic->len);
    resp_add_integer(output, subscriber->count);
    return 0;
}

static void collect_waiting(struct subscriber *subscriber, struct buffer *output)
{
    struct blob *message = blob_try_receive(subscriber->mailbox);

    if (message)
        pubsub_collect(subscriber, message, output);
}

/* Adds one confirmation. What was published before the subscription ended goes ahead of it. */
static void unsubscribe_one(struct subscriber *subscriber, struct subscription *subscription,
                            const char *topic, size_t size, struct buffer *output)
{
    struct buffer notice = {0}; /* `topic` may go with the subscription */

    begin_notice(&notice, "unsubscribe", topic, size);
    if (subscription)
        remove_subscription(subscriber, subscription);
    resp_add_integer(&notice, subscriber->count);
    collect_waiting(subscriber, output);
    buffer_add(output, notice.data, notice.size);
    output->failed |= notice.failed;
    buffer_free(&notice);
}

void pubsub_unsubscribe(struct subscriber *subscriber, const redisReply *topic,
                        struct buffer *output)
{
    if (topic)
        unsubscribe_one(subscriber, find_subscription(subscriber, topic), topic->str, topic->len,
                        output);
    else if (!subscriber->count)
        unsubscribe_one(subscriber, NULL, NULL, 0, output);
    for (struct subscription *first; !topic && (first = subscriber->subscriptions);)
        unsubscribe_one(subscriber, first, first->hh.key, first->hh.keylen, output);
}

static bool deliver(struct subscriber *subscriber, struct blob *message)
{
    if (atomic_fetch_add(&subscriber->backlog_bytes, message->size) < MAX_BACKLOG_BYTES &&
        blob_send(subscriber->mailbox, blob_retain(message)) == 0)
        return true;
    belay_stream_abort(subscriber->conn); /* rather than leave it a gap that it cannot see */
    return false;
}

int pubsub_publish(const redisReply *topic, const redisReply *message)
{
    struct buffer text = {0};
    int reached = 0;

    begin_notice(&text, "message", topic->str, topic->len);
    resp_add_string(&text, message->str, message->len);
    struct blob *notice = text.failed ? NULL : blob_new(text.data, text.size);
    buffer_free(&text);
    if (!notice)
        return -ENOMEM;

    pthread_mutex_lock(&lock);
    struct topic *found = find_topic(topic);
    for (belay_link *link = found ? found->subscriptions.first : NULL; link; link = link->next)
        reached += deliver(BELAY_CONTAINER_OF(link, struct subscription, link)->subscriber, notice);
    pthread_mutex_unlock(&lock);
    blob_release(notice);
    return reached;
}

void pubsub_collect(struct subscriber *subscriber, struct blob *message, struct buffer *output)
{
    size_t waiting = belay_channel_length(subscriber->mailbox); /* so that this loop ends */

    do {
        buffer_add(output, message->data, message->size);
        atomic_fetch_sub(&subscriber->backlog_bytes, message->size);
        blob_release(message);
    } while (waiting-- && (message = blob_try_receive(subscriber->mailbox)));
}

static void remove_subscriptions(struct subscriber *subscriber)
{
    struct subscription *subscription, *next;

    HASH_ITER(hh, subscriber->subscriptions, subscription, next)
        remove_subscription(subscriber, subscription);
}

void pubsub_finish(struct subscriber *subscriber, struct buffer *output)
{
    remove_subscriptions(subscriber);
    collect_waiting(subscriber, output);
}

void pubsub_leave(struct subscriber *subscriber)
{
    remove_subscriptions(subscriber);
    belay_channel_release(subscriber->mailbox);
}
