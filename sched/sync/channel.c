/*
 * The life of a channel: making, closing and freeing it.
 */
#include "sched/sync/channel.h"

#include "sched/base/atomics.h"
#include "sched/base/heap.h"
#include "sched/state/options.h"
#include "sched/state/report.h"

belay_channel *belay_channel_new_sized(size_t item_size, size_t capacity,
                                       const belay_channel_options *options, size_t options_size)
{
    belay_channel_options known;
    int error = BELAY__OPTIONS_READ(&known, options, options_size);
    belay_channel *channel = error ? NULL : belay__heap_alloc(sizeof *channel);

    if (!channel)
        return NULL;
    *channel = (belay_channel){
        .queues[BELAY__SENDER].available =
            capacity < BELAY__UNLIMITED ? (int64_t)capacity : BELAY__UNLIMITED,
        .references = 1,
        .item_size = item_size,
        .is_rendezvous = capacity == 0,
        .options = known,
    };
    if (belay__buffer_init(&channel->buffer, item_size, capacity))
        return channel;
    belay__heap_free(channel);
    return NULL;
}

belay_channel *belay_oneshot_new_sized(size_t item_size, const belay_channel_options *options,
                                       size_t options_size)
{
    belay_channel *channel = belay_channel_new_sized(item_size, 1, options, options_size);

    if (channel)
        channel->is_oneshot = true;
    return channel;
}

void belay__channel_close_locked(belay_channel *channel)
{
    belay__assert_spin_locked(&channel->lock);
    channel->closed = true;
    belay__wait_queue_open(&channel->queues[BELAY__SENDER], &channel->lock);
    if (channel->buffer.length == 0)
        belay__wait_queue_open(&channel->queues[BELAY__RECEIVER], &channel->lock);
}

void belay_channel_close(belay_channel *channel)
{
    belay__spin_lock(&channel->lock);
    belay__channel_close_locked(channel);
    belay__spin_unlock(&channel->lock);
}

void belay_channel_discard(belay_channel *channel)
{
    /* Copies, since whoever this wakes may free the channel. */
    belay_channel_options options = channel->options;

    belay__spin_lock(&channel->lock);
    struct belay__buffer unwanted = channel->buffer;
    channel->buffer = (struct belay__buffer){0};
    belay__channel_close_locked(channel);
    belay__spin_unlock(&channel->lock);

    while (options.dispose && unwanted.length > 0)
        options.dispose(options.context, belay__buffer_pop(&unwanted));
    belay__buffer_destroy(&unwanted);
}

size_t belay_channel_length(belay_channel *channel)
{
    belay__spin_lock(&channel->lock);
    size_t length = channel->buffer.length;
    belay__spin_unlock(&channel->lock);
    return length;
}

belay_channel *belay_channel_retain(belay_channel *channel)
{
    belay__retain(&channel->references);
    return channel;
}

void belay__channel_unlock_and_free(belay_channel *channel)
{
    belay__spin_unlock(&channel->lock);
    belay_channel_discard(channel);
    belay__heap_free(channel);
}

void belay_channel_release(belay_channel *channel)
{
    if (!channel || !belay__release(&channel->references))
        return;

    belay__spin_lock(&channel->lock);
    if (BELAY__LIKELY(!channel->waits)) {
        belay__channel_unlock_and_free(channel);
        return;
    }
    channel->orphaned = true;
    belay__channel_close_locked(channel);
    belay__spin_unlock(&channel->lock);
    belay__report(BELAY_REPORT_MISUSE, -EBUSY,
                  "the last reference to a channel was released during a wait on it");
}
