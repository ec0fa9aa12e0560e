/*
 * Inside a channel: a buffer between two lines. Senders stand in line for room and receivers for
 * items, and each transfer gives one to the balance of the other side.
 *
 * A grant moves nothing. The item stays with its sender, or in the buffer, until the waiter resumes
 * uncancelled, so no undo has to find room for an item or restore its order.
 *
 * Closing makes the senders' balance endless, and each then finds the channel closed. The
 * receivers' becomes endless only once the buffer is empty: while an item is merely granted it may
 * yet be given back, and nobody must have been told of the end by then.
 *
 * A rendezvous has no room, so both balances stay 0 until it is closed. Whoever comes second moves
 * the item, in rendezvous.c.
 */
#ifndef BELAY_SCHED_SYNC_CHANNEL_H
#define BELAY_SCHED_SYNC_CHANNEL_H

#include "sched/base/spin.h"
#include "sched/sync/buffer.h"
#include "sched/sync/line.h"

#include <stdatomic.h>

/* Each is also the status of a transfer that has succeeded on that side. */
enum belay__side { BELAY__SENDER = 0, BELAY__RECEIVER = 1 };

struct belay_channel {
    belay__spinlock lock; /* Guards all down to `buffer`. */
    unsigned closed : 1;
    unsigned forgotten : 1; /* Its last reference has gone, so the last wait to end frees it. */
    unsigned waits : 30;    /* Those that have joined a line and not yet ended, granted or not. */
    belay__line lines[2];   /* By side. */
    struct belay__buffer buffer;

    atomic_size_t references;
    /* These never change. */
    size_t item_size;
    bool is_rendezvous;
    bool is_oneshot;
    belay_channel_options options;
};

/* Everything below needs the channel's lock. */

void belay__channel_shut(belay_channel *channel);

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
        belay__line_give(&channel->lines[BELAY__SENDER], 1);
        return -ENOMEM;
    }
    belay__line_give(&channel->lines[BELAY__RECEIVER], 1);
    if (BELAY__UNLIKELY(channel->is_oneshot))
        belay__channel_shut(channel);
    return BELAY__SENDER;
}

static inline int belay__channel_get(belay_channel *channel, void *item)
{
    if (BELAY__UNLIKELY(channel->buffer.length == 0))
        return 0;
    belay__copy_item(item, belay__buffer_pop(&channel->buffer), channel->item_size);
    belay__line_give(&channel->lines[BELAY__SENDER], 1);
    if (BELAY__UNLIKELY(channel->closed))
        belay__channel_shut(channel);
    return BELAY__RECEIVER;
}

/* Uses one of the balance that `side` has taken or been granted. Gives the transfer's status. */
static inline int belay__channel_commit(belay_channel *channel, enum belay__side side, void *item)
{
    return side == BELAY__SENDER ? belay__channel_put(channel, item)
                                 : belay__channel_get(channel, item);
}

/* A transfer with no wait: its status, or BELAY_STILL_WAITING. */
static inline int belay__channel_attempt(belay_channel *channel, enum belay__side side, void *item)
{
    if (belay__line_take(&channel->lines[side], BELAY__DEMAND_ONE))
        return belay__channel_commit(channel, side, item);
    if (channel->is_rendezvous && belay__rendezvous_meet(channel, side, item))
        return (int)side;
    return BELAY_STILL_WAITING;
}

static inline void belay__channel_join(belay_channel *channel, enum belay__side side, void *item,
                                       struct belay__waiter *waiter, struct belay__sleeper sleeper)
{
    waiter->payload = item;
    channel->waits++;
    belay__line_join(&channel->lines[side], waiter, BELAY__DEMAND_ONE, sleeper);
}

/* Ends a stay in line. Gives the status of its transfer, or BELAY_STILL_WAITING if it had none. */
static inline int belay__channel_leave(belay_channel *channel, enum belay__side side,
                                       struct belay__waiter *waiter, bool take)
{
    if (waiter->standing == BELAY__MET)
        return (int)side;
    if (belay__line_leave(&channel->lines[side], waiter, take))
        return belay__channel_commit(channel, side, waiter->payload);
    return BELAY_STILL_WAITING;
}

/* Unlocks, after the last use of the channel by a wait that had joined a line. */
static inline void belay__channel_end_wait(belay_channel *channel)
{
    if (--channel->waits == 0 && BELAY__UNLIKELY(channel->forgotten))
        belay__channel_unlock_and_free(channel);
    else
        belay__spin_unlock(&channel->lock);
}

#endif
