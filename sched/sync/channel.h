/*
 * Inside a channel: a buffer between two wait queues. Senders wait for room and receivers for
 * items, and each transfer adds one to the count of the other side.
 *
 * A grant moves nothing. The item stays with its sender, or in the buffer, until the waiter resumes
 * uncancelled, so no undo has to find room for an item or restore its order.
 *
 * Closing makes the senders' count unlimited, so each wakes and finds the channel closed. The
 * receivers' count follows only once the buffer is empty: a granted item may yet be given back, so
 * until then no receiver may be told that there are no more.
 *
 * A rendezvous has no room, so both counts stay 0 until it is closed. Whoever comes second moves
 * the item, in rendezvous.c.
 */
#ifndef BELAY_SCHED_SYNC_CHANNEL_H
#define BELAY_SCHED_SYNC_CHANNEL_H

#include "sched/sync/buffer.h"
#include "sched/sync/select.h"

#include <stdatomic.h>

/* Each is also the status of a transfer that has succeeded on that side. */
enum belay__side { BELAY__SENDER = 0, BELAY__RECEIVER = 1 };

struct belay_channel {
    belay__spinlock lock; /* Guards all down to `buffer`. */
    unsigned closed : 1;
    unsigned orphaned : 1; /* Its last reference has gone, so the last wait to end frees it. */
    unsigned waits : 30;   /* Those that have joined a queue and not yet ended, granted or not. */
    belay__wait_queue queues[2]; /* By side. */
    struct belay__buffer buffer;

    atomic_size_t references;
    /* These never change. */
    size_t item_size;
    bool is_rendezvous;
    bool is_oneshot;
    belay_channel_options options;
};

/* Everything below needs the channel's lock. */

void belay__channel_close_locked(belay_channel *channel);

/* Unlocks, disposes of the items and frees the channel. */
void belay__channel_unlock_and_free(belay_channel *channel);

/* Moves `item` to or from the first waiter of the other side. False if there is nobody. */
bool belay__rendezvous_meet(belay_channel *channel, enum belay__side side, void *item);

/* Whether the other side has a waiter that the select of `watch` could meet. */
bool belay__rendezvous_has_partner(belay_channel *channel, enum belay__side side,
                                   const belay_watch *watch);

static inline int belay__channel_put(belay_channel *channel, const void *item)
{
    if (BELAY__UNLIKELY(channel->closed))
        return -EPIPE;
    if (BELAY__UNLIKELY(!belay__buffer_push(&channel->buffer, item))) {
        belay__wait_queue_give(&channel->queues[BELAY__SENDER], 1);
        return -ENOMEM;
    }
    belay__wait_queue_give(&channel->queues[BELAY__RECEIVER], 1);
    if (BELAY__UNLIKELY(channel->is_oneshot))
        belay__channel_close_locked(channel);
    return BELAY__SENDER;
}

static inline int belay__channel_get(belay_channel *channel, void *item)
{
    if (BELAY__UNLIKELY(channel->buffer.length == 0))
        return 0;
    belay__copy_item(item, belay__buffer_pop(&channel->buffer), channel->item_size);
    belay__wait_queue_give(&channel->queues[BELAY__SENDER], 1);
    if (BELAY__UNLIKELY(channel->closed))
        belay__channel_close_locked(channel);
    return BELAY__RECEIVER;
}

/* Moves the item, once `side` has taken or been granted one. Returns the transfer's status. */
static inline int belay__channel_commit(belay_channel *channel, enum belay__side side, void *item)
{
    belay__assert_spin_locked(&channel->lock);
    return side == BELAY__SENDER ? belay__channel_put(channel, item)
                                 : belay__channel_get(channel, item);
}

/* A transfer with no wait: its status, or BELAY_STILL_WAITING. */
static inline int belay__channel_attempt(belay_channel *channel, enum belay__side side, void *item)
{
    belay__assert_spin_locked(&channel->lock);
    if (belay__wait_queue_try_take(&channel->queues[side], BELAY__REQUEST_ONE))
        return belay__channel_commit(channel, side, item);
    if (channel->is_rendezvous && belay__rendezvous_meet(channel, side, item))
        return (int)side;
    return BELAY_STILL_WAITING;
}

static inline void belay__channel_add_waiter(belay_channel *channel, enum belay__side side,
                                             void *item, struct belay__waiter *waiter,
                                             struct belay__waker waker)
{
    belay__assert_spin_locked(&channel->lock);
    waiter->payload = item;
    channel->waits++;
    belay__wait_queue_add(&channel->queues[side], waiter, BELAY__REQUEST_ONE, waker);
}

/* Ends a wait. Returns the status of its transfer, or BELAY_STILL_WAITING if it had none. */
static inline int belay__channel_leave(belay_channel *channel, enum belay__side side,
                                       struct belay__waiter *waiter, bool take)
{
    belay__assert_spin_locked(&channel->lock);
    if (waiter->state == BELAY__COMPLETED)
        return (int)side;
    if (belay__wait_queue_leave(&channel->queues[side], waiter, take))
        return belay__channel_commit(channel, side, waiter->payload);
    return BELAY_STILL_WAITING;
}

/* Unlocks, after the last use of the channel by a wait that had joined a queue. */
static inline void belay__channel_end_wait(belay_channel *channel)
{
    belay__assert_spin_locked(&channel->lock);
    if (--channel->waits == 0 && BELAY__UNLIKELY(channel->orphaned))
        belay__channel_unlock_and_free(channel);
    else
        belay__spin_unlock(&channel->lock);
}

#endif
