/*
 * Channels with no buffer. Whoever comes second copies the item, which commits both sides at once.
 *
 * A parked select must first be claimed, since it waits on other things too. One that is already
 * decided is taken out of line; should it start again, it attempts this channel afresh.
 */
#include "sched/sync/channel.h"
#include "sched/sync/select.h"

static belay__line *other_line(belay_channel *channel, enum belay__side side)
{
    return &channel->lines[side == BELAY__SENDER ? BELAY__RECEIVER : BELAY__SENDER];
}

static belay_watch *watch_of(const struct belay__waiter *waiter)
{
    return waiter->sleeper.kind == BELAY__SELECT_SLEEPS ? waiter->sleeper.watch : NULL;
}

static void pass_over(belay__line *line, struct belay__waiter *waiter)
{
    belay_list_remove(&line->waiters, &waiter->link);
    waiter->standing = BELAY__PASSED_OVER;
}

bool belay__rendezvous_meet(belay_channel *channel, enum belay__side side, void *item)
{
    belay__line *line = other_line(channel, side);

    while (line->waiters.first) {
        struct belay__waiter *partner = belay__waiter_of_link(line->waiters.first);
        belay_watch *watch = watch_of(partner);

        if (watch && !belay__watch_claim(watch)) {
            pass_over(line, partner);
            continue;
        }
        if (side == BELAY__SENDER)
            belay__copy_item(partner->payload, item, channel->item_size);
        else
            belay__copy_item(item, partner->payload, channel->item_size);
        belay__line_call(line, partner, BELAY__MET);
        return true;
    }
    return false;
}

bool belay__rendezvous_has_partner(belay_channel *channel, enum belay__side side,
                                   const belay_watch *watch)
{
    belay__line *line = other_line(channel, side);

    for (belay_link *link = line->waiters.first; link;) {
        struct belay__waiter *partner = belay__waiter_of_link(link);
        const belay_watch *other = watch_of(partner);

        link = link->next;
        if (other && belay__watch_is_decided(other))
            pass_over(line, partner);
        else if (!other || other->belay__select != watch->belay__select)
            return true;
    }
    return false;
}
