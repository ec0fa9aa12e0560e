/* Scenes of channels, selects, locks and events. */
#include "tests/faults/scene.h"

enum { ITEMS = 6, PERMITS = 2 };

/* The numbers from 0, in order. Each count belongs to the task at that end. */
static struct post {
    belay_channel *channel;
    int sent, received;
} post;

struct send_items {
    int item;
    int result;
};

BELAY_STATIC_TASK(send_items)
{
    BELAY_BEGIN;
    for (; self->item < ITEMS; self->item = ++post.sent) {
        if (self->item % 3) {
            BELAY_AWAIT(belay_channel_send(post.channel, &self->item));
            continue;
        }
        BELAY_AWAIT(belay_select(&self->result, belay_on_send(post.channel, &self->item),
                                 belay_on_timeout(TEST_HOUR)));
        BELAY_CHECK(self->result);
    }
    belay_channel_close(post.channel);
    BELAY_END;
}

struct receive_items {
    int item;
    int result;
    belay_case cases[2];
    belay_event never;
};

BELAY_STATIC_TASK(receive_items)
{
    BELAY_BEGIN;
    self->cases[0] = belay_on_event(&self->never);
    self->cases[1] = belay_on_receive(post.channel, &self->item);
    for (;;) {
        if (post.received % 2)
            BELAY_AWAIT(belay_select_array(&self->result, self->cases, 2, BELAY_SELECT_FAIR));
        else
            BELAY_AWAIT_INTO(self->result, belay_channel_receive(post.channel, &self->item));
        if (self->result <= 0)
            BELAY_RETURN(self->result);
        EXPECT_EQ(self->item, post.received++);
    }
    BELAY_END;
}

static void dispose_of_item(void *context, void *item)
{
    (void)context;
    EXPECT_EQ(*(int *)item, post.received++);
}

static void audit_post(int status)
{
    belay_channel_release(post.channel);
    EXPECT_EQ(post.received, post.sent);
    EXPECT(status < 0 || post.sent > 0);
    post = (struct post){0};
}

struct exchange_items {
    size_t capacity;
    belay_group group;
};

BELAY_STATIC_TASK(exchange_items)
{
    BELAY_BEGIN;
    post.channel = belay_channel_new(sizeof(int), self->capacity, .dispose = dispose_of_item);
    CHECK_MADE(post.channel);
    BELAY_CHECK(belay_spawn(&self->group, send_items));
    BELAY_CHECK(belay_spawn(&self->group, receive_items));
    BELAY_END;
}

SCENE_CALLING(rendezvous, audit_post, exchange_items, .capacity = 0)
SCENE_CALLING(bounded_channel, audit_post, exchange_items, .capacity = 1)
SCENE_CALLING(unbounded_channel, audit_post, exchange_items, .capacity = BELAY_UNBOUNDED)

struct reply {
    belay_group group;
    int item;
};

SCENE(reply, audit_post)
{
    BELAY_BEGIN;
    CHECK_MADE(post.channel = belay_oneshot_new(sizeof(int), .dispose = dispose_of_item));
    BELAY_CHECK(belay_spawn(&self->group, receive_items));
    BELAY_AWAIT(belay_sleep(MOMENT_NS));
    BELAY_AWAIT(belay_channel_send(post.channel, &self->item));
    post.sent++;
    BELAY_END;
}

static struct guarded {
    belay_mutex mutex;
    belay_rwlock rwlock;
    belay_semaphore semaphore;
    belay_condition condition;
    belay_event event;
    bool has_permits;
    bool changed; /* under `mutex` */
} guarded;

enum lock { MUTEX, READ, WRITE, PERMIT, LOCKS };

static int unlock(enum lock lock)
{
    if (lock == MUTEX)
        return belay_mutex_unlock(&guarded.mutex);
    if (lock == PERMIT)
        return belay_semaphore_release(&guarded.semaphore);
    return belay_rwlock_unlock(&guarded.rwlock);
}

struct hold {
    enum lock lock;
};

BELAY_STATIC_TASK(hold)
{
    BELAY_BEGIN;
    if (self->lock == MUTEX)
        BELAY_AWAIT(belay_mutex_lock(&guarded.mutex));
    else if (self->lock == READ)
        BELAY_AWAIT(belay_rwlock_read(&guarded.rwlock));
    else if (self->lock == WRITE)
        BELAY_AWAIT(belay_rwlock_write(&guarded.rwlock));
    else
        BELAY_AWAIT(belay_semaphore_acquire(&guarded.semaphore, PERMITS));
    BELAY_DEFER(EXPECT_EQ(unlock(self->lock), 0));
    BELAY_AWAIT(belay_sleep(MOMENT_NS));
    BELAY_END;
}

/* It hangs if a waiter that is cancelled fails to pass on what it was granted. */
struct hold_regardless {
    enum lock lock;
};

BELAY_STATIC_TASK(hold_regardless)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_shield(belay_call(hold, .lock = self->lock)));
    BELAY_END;
}

static void audit_guarded(int status)
{
    static const belay__wait_queue idle;

    (void)status;
    EXPECT(!memcmp(&guarded.mutex.belay__private.queue, &idle, sizeof idle));
    EXPECT(!memcmp(&guarded.rwlock.belay__private.queue, &idle, sizeof idle));
    EXPECT(!guarded.condition.belay__private.queue.waiters.first);
    EXPECT(!guarded.event.belay__private.queue.waiters.first);
    EXPECT_EQ(belay_semaphore_available(&guarded.semaphore), guarded.has_permits ? PERMITS : 0);
    guarded = (struct guarded){0};
}

struct locks {
    belay_group group;
};

SCENE(locks, audit_guarded)
{
    BELAY_BEGIN;
    guarded.has_permits = true;
    belay_semaphore_add(&guarded.semaphore, PERMITS);
    for (enum lock lock = 0; lock < LOCKS; lock++) {
        BELAY_CHECK(belay_spawn(&self->group, hold, .lock = lock));
        BELAY_CHECK(belay_spawn(&self->group, hold_regardless, .lock = lock));
        BELAY_CHECK(belay_spawn(&self->group, hold, .lock = lock));
    }
    BELAY_END;
}

struct await_change {
    int unused;
};

BELAY_STATIC_TASK(await_change)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_event_wait(&guarded.event));
    BELAY_AWAIT(belay_mutex_lock(&guarded.mutex));
    BELAY_DEFER(EXPECT(belay_is_dropping() || belay_mutex_is_held(&guarded.mutex));
                belay_mutex_unlock(&guarded.mutex));
    while (!guarded.changed)
        BELAY_AWAIT(belay_condition_wait(&guarded.condition, &guarded.mutex));
    belay_condition_notify_all(&guarded.condition);
    BELAY_END;
}

struct make_change {
    int unused;
};

BELAY_STATIC_TASK(make_change)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_mutex_lock(&guarded.mutex));
    BELAY_DEFER(belay_mutex_unlock(&guarded.mutex));
    guarded.changed = true;
    belay_condition_notify_one(&guarded.condition);
    BELAY_AWAIT(belay_yield());
    BELAY_END;
}

struct events {
    belay_group group;
    belay_interval interval;
    int result;
};

SCENE(events, audit_guarded)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, await_change));
    BELAY_CHECK(belay_spawn(&self->group, await_change));
    self->interval = belay_every(MOMENT_NS);
    BELAY_AWAIT(belay_interval_tick(&self->interval));
    belay_event_set(&guarded.event);
    AWAIT_GIVING(belay_select_ordered(&self->result, belay_on_deadline(BELAY_FOREVER),
                                      belay_on_tick(&self->interval)),
                 1);
    BELAY_AWAIT(belay_call(make_change));
    BELAY_END;
}
