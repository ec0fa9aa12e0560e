/*
 * Sending and receiving, which are one procedure for the two sides. It comes in four forms: an
 * operation, an attempt, a plain thread's wait, and a case of a select.
 */
#include "sched/sync/channel.h"

#include "sched/base/clock.h"

#include <belay/runtime.h>

BELAY__INLINE int resume(belay_wait *wait, enum belay__side side, bool cancelled)
{
    belay_channel *channel = wait->object;
    struct belay__waiter *waiter = belay__waiter_of_wait(wait);
    int status = (int)side;

    belay__spin_lock(&channel->lock);
    if (waiter->state != BELAY__COMPLETED) {
        status = belay__wait_queue_resume(&channel->queues[side], waiter, cancelled);
        if (status == 0)
            status = belay__channel_commit(channel, side, waiter->payload);
    }
    if (status == BELAY_STILL_WAITING)
        belay__spin_unlock(&channel->lock);
    else
        belay__channel_end_wait(channel);
    return status;
}

BELAY__HOT static int resume_send(belay_wait *wait, bool cancelled)
{
    return resume(wait, BELAY__SENDER, cancelled);
}

BELAY__HOT static int resume_receive(belay_wait *wait, bool cancelled)
{
    return resume(wait, BELAY__RECEIVER, cancelled);
}

BELAY__INLINE int transfer(belay_await *await, belay_channel *channel, enum belay__side side,
                           void *item, size_t size)
{
    static const belay_wait_type types[] = {
        [BELAY__SENDER] = {"channel send", resume_send},
        [BELAY__RECEIVER] = {"channel receive", resume_receive},
    };

    belay_await_check_pointer(await, item);
    if (BELAY__UNLIKELY(belay_await_cancelled(await)))
        return BELAY_CANCELLED;
    if (BELAY__UNLIKELY(size != channel->item_size))
        return -EINVAL;

    belay__spin_lock_patiently(&channel->lock);
    int status = belay__channel_attempt(channel, side, item);
    if (status == BELAY_STILL_WAITING) {
        belay_wait *wait = belay_wait_begin(await, &types[side], channel);

        if (wait)
            belay__channel_add_waiter(channel, side, item, belay__waiter_of_wait(wait),
                                      belay__task_waker(wait));
        else
            status = -ENOMEM;
    }
    belay__spin_unlock(&channel->lock);
    return status;
}

BELAY__HOT belay_op belay_channel_send_op(belay_await *await, belay_channel *channel,
                                          const void *item, size_t size)
{
    return belay__op(transfer(await, channel, BELAY__SENDER, (void *)item, size));
}

BELAY__HOT belay_op belay_channel_receive_op(belay_await *await, belay_channel *channel, void *item,
                                             size_t size)
{
    return belay__op(transfer(await, channel, BELAY__RECEIVER, item, size));
}

/* Returns `otherwise` where an operation would wait. */
static int attempt(belay_channel *channel, enum belay__side side, void *item, size_t size,
                   int otherwise)
{
    if (size != channel->item_size)
        return -EINVAL;
    belay__spin_lock(&channel->lock);
    int status = belay__channel_attempt(channel, side, item);
    belay__spin_unlock(&channel->lock);
    return status == BELAY_STILL_WAITING ? otherwise : status;
}

int belay_channel_try_send_sized(belay_channel *channel, const void *item, size_t size)
{
    return attempt(channel, BELAY__SENDER, (void *)item, size, -EAGAIN);
}

int belay_channel_try_receive_sized(belay_channel *channel, void *item, size_t size)
{
    return attempt(channel, BELAY__RECEIVER, item, size, -EAGAIN);
}

static void wake_thread(void *semaphore)
{
    sem_post(semaphore);
}

static int transfer_blocking(belay_channel *channel, enum belay__side side, void *item, size_t size,
                             int64_t limit_ns)
{
    struct belay__waiter waiter;
    sem_t woken;

    if (belay_runtime_current())
        return -EDEADLK;
    if (size != channel->item_size)
        return -EINVAL;

    belay__spin_lock(&channel->lock);
    int status = belay__channel_attempt(channel, side, item);
    if (status != BELAY_STILL_WAITING) {
        belay__spin_unlock(&channel->lock);
        return status;
    }
    sem_init(&woken, 0, 0);
    belay__channel_add_waiter(channel, side, item, &waiter,
                              (struct belay__waker){&woken, wake_thread});
    belay__spin_unlock(&channel->lock);
    if (limit_ns > 0)
        belay__sem_wait_until(&woken, belay_time_add(belay_now(), limit_ns));

    belay__spin_lock(&channel->lock);
    status = belay__channel_leave(channel, side, &waiter, true);
    belay__channel_end_wait(channel);
    sem_destroy(&woken);
    return status == BELAY_STILL_WAITING ? -ETIMEDOUT : status;
}

int belay_channel_send_blocking_sized(belay_channel *channel, const void *item, size_t size,
                                      int64_t limit_ns)
{
    return transfer_blocking(channel, BELAY__SENDER, (void *)item, size, limit_ns);
}

int belay_channel_receive_blocking_sized(belay_channel *channel, void *item, size_t size,
                                         int64_t limit_ns)
{
    return transfer_blocking(channel, BELAY__RECEIVER, item, size, limit_ns);
}

/* By side. A case's number is the size of its item. */
static const belay_case_type case_types[2];

static enum belay__side side_of(const belay_case *what)
{
    return what->type == &case_types[BELAY__SENDER] ? BELAY__SENDER : BELAY__RECEIVER;
}

static int attempt_case(const belay_case *what)
{
    return attempt(what->object, side_of(what), what->item, (size_t)what->number,
                   BELAY_STILL_WAITING);
}

static void watch_case(belay_watch *watch)
{
    belay_channel *channel = watch->what.object;
    enum belay__side side = side_of(&watch->what);

    belay__spin_lock(&channel->lock);
    belay__channel_add_waiter(channel, side, watch->what.item, belay__waiter_of_watch(watch),
                              belay__select_waker(watch));
    belay__wait_queue_grant(&channel->queues[side]);
    /* A partner has come since the attempt. Others can claim this select now, so only wake it. */
    if (channel->is_rendezvous && belay__rendezvous_has_partner(channel, side, watch))
        belay_watch_wake(watch);
    belay__spin_unlock(&channel->lock);
}

static int unwatch_case(belay_watch *watch, bool take)
{
    belay_channel *channel = watch->what.object;

    belay__spin_lock(&channel->lock);
    int status =
        belay__channel_leave(channel, side_of(&watch->what), belay__waiter_of_watch(watch), take);
    belay__channel_end_wait(channel);
    return status;
}

static const belay_case_type case_types[2] = {
    [BELAY__SENDER] = {"channel send", attempt_case, watch_case, unwatch_case, NULL},
    [BELAY__RECEIVER] = {"channel receive", attempt_case, watch_case, unwatch_case, NULL},
};

static belay_case case_of(belay_channel *channel, enum belay__side side, void *item, size_t size)
{
    return (belay_case){channel ? &case_types[side] : NULL, channel, item, (int64_t)size};
}

belay_case belay_on_send_sized(belay_channel *channel, const void *item, size_t size)
{
    return case_of(channel, BELAY__SENDER, (void *)item, size);
}

belay_case belay_on_receive_sized(belay_channel *channel, void *item, size_t size)
{
    return case_of(channel, BELAY__RECEIVER, item, size);
}
