/*
 * Channels with no buffer. Whoever comes second copies the item, which commits both sides at once.
 *
 * A parked select must first be claimed, since it waits on other things too. One that is already
 * decided is removed from the queue; should it start again, it attempts this channel afresh.
 */
#include "sched/sync/channel.h"

static belay__wait_queue *other_queue(belay_channel *channel, enum belay__side side)
{
    belay__assert_spin_locked(&channel->lock);
    return &channel->queues[side == BELAY__SENDER ? BELAY__RECEIVER : BELAY__SENDER];
}

static belay_watch *watch_of(const struct belay__waiter *waiter)
{
    return waiter->waker.wake == belay__wake_select ? waiter->waker.target : NULL;
}

static void skip(belay__wait_queue *queue, struct belay__waiter *waiter)
{
    belay_list_remove(&queue->waiters, &waiter->link);
    waiter->state = BELAY__SKIPPED;
}

bool belay__rendezvous_meet(belay_channel *channel, enum belay__side side, void *item)
{
    belay__wait_queue *queue = other_queue(channel, side);

    while (queue->waiters.first) {
        struct belay__waiter *partner = belay__waiter_of_link(queue->waiters.first);
        belay_watch *watch = watch_of(partner);

        if (watch && !belay__watch_claim(watch)) {
            skip(queue, partner);
            continue;
        }
        if (side == BELAY__SENDER)
            belay__copy_item(partner->payload, item, channel->item_size);
        else
            belay__copy_item(item, partner->payload, channel->item_size);
        belay__wait_queue_wake(queue, partner, BELAY__COMPLETED);
        return true;
    }
    return false;
}

bool belay__rendezvous_has_partner(belay_channel *channel, enum belay__side side,
                                   const belay_watch *watch)
{
    belay__wait_queue *queue = other_queue(channel, side);

    for (belay_link *link = queue->waiters.first; link;) {
        struct belay__waiter *partner = belay__waiter_of_link(link);
        const belay_watch *other = watch_of(partner);

        link = link->next;
        if (other && belay__watch_is_decided(other))
            skip(queue, partner);
        else if (!other || other->belay__select != watch->belay__select)
            return true;
    }
    return false;
}
