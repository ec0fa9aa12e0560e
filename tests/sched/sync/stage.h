/*
 * A stage for testing waits: a director task starts actors, each of which makes one wait.
 *
 * The director stays on worker 0. An actor that is cast with ENTER stays there too, so it cannot
 * run between two of the director's statements: that fixes the order of a wake and a cancel. One
 * that is cast with ENTER_RACING may run anywhere.
 */
#ifndef TESTS_SCHED_SYNC_STAGE_H
#define TESTS_SCHED_SYNC_STAGE_H

#include "sched/ready/wait_queue.h"
#include "sched/sync/channel.h"
#include "tests/support/tasks.h"

#include <belay.h>

#define RACES test_count(10000)

enum act { LOCK, READ, WRITE, ACQUIRE, EVENT, CONDITION, SEND, RECEIVE, SELECT };

/* How an actor gives back what it has taken. */
enum habit { RELEASES, DEFERS, NEVER_RELEASES };

struct actor {
    enum act act;
    void *on;
    belay_mutex *mutex; /* For CONDITION. */
    belay_case cases[2];
    int item; /* Or the count of permits. */
    enum habit habit;

    int status;
    int result; /* Of SELECT. */
    bool holds;
    belay_event waited; /* Publishes the fields above. */
    belay_event leave;  /* Until then it keeps what it has taken, in a shield. */
    belay_group group;  /* Of itself alone. */
};

static inline void give_back(struct actor *actor)
{
    if (actor->act == CONDITION)
        EXPECT_EQ(belay_mutex_unlock(actor->mutex), belay_is_dropping() ? -EPERM : 0);
    else if (actor->holds && actor->act == LOCK)
        EXPECT_EQ(belay_mutex_unlock(actor->on), 0);
    else if (actor->holds && actor->act == ACQUIRE)
        EXPECT_EQ(belay_semaphore_release(actor->on), 0);
    else if (actor->holds)
        EXPECT_EQ(belay_rwlock_unlock(actor->on), 0);
}

static inline belay_op act_op(belay_await *await, struct actor *actor)
{
    switch (actor->act) {
    case LOCK:
        return belay_mutex_lock_op(await, actor->on);
    case READ:
        return belay_rwlock_read_op(await, actor->on);
    case WRITE:
        return belay_rwlock_write_op(await, actor->on);
    case ACQUIRE:
        return belay_semaphore_acquire_op(await, actor->on, (unsigned)actor->item);
    case EVENT:
        return belay_event_wait_op(await, actor->on);
    case CONDITION:
        return belay_condition_wait_op(await, actor->on, actor->mutex);
    case SEND:
        return belay_channel_send_op(await, actor->on, &actor->item, sizeof actor->item);
    case RECEIVE:
        return belay_channel_receive_op(await, actor->on, &actor->item, sizeof actor->item);
    default:
        return belay_select_op(await, &actor->result, actor->cases, 2, BELAY_SELECT_ORDERED);
    }
}

struct perform {
    struct actor *actor;
};

BELAY_STATIC_TASK(perform)
{
    BELAY_BEGIN;
    if (self->actor->act == CONDITION)
        BELAY_AWAIT(belay_shield(belay_mutex_lock(self->actor->mutex)));
    if (self->actor->habit == DEFERS)
        BELAY_DEFER(give_back(self->actor));
    BELAY_OBSERVE(self->actor->status, act_op(BELAY_AWAITING, self->actor));
    self->actor->holds = self->actor->act <= ACQUIRE && self->actor->status >= 0;
    belay_event_set(&self->actor->waited);
    BELAY_AWAIT(belay_shield(belay_event_wait(&self->actor->leave)));
    if (self->actor->habit == RELEASES)
        give_back(self->actor);
    BELAY_END;
}

static inline size_t queue_length(const belay__wait_queue *queue)
{
    size_t length = 0;

    for (const belay_link *link = queue->waiters.first; link; link = link->next)
        length++;
    return length;
}

static inline size_t sync_waiters(belay__sync *sync)
{
    belay__sync_lock(sync);
    size_t count = queue_length(&sync->queue);
    belay__sync_unlock(sync);
    return count;
}

static inline size_t channel_waiters(belay_channel *channel)
{
    belay__spin_lock(&channel->lock);
    size_t count = queue_length(&channel->queues[0]) + queue_length(&channel->queues[1]);
    belay__spin_unlock(&channel->lock);
    return count;
}

/* How many are queued, with no grant, at a lock, semaphore, event or condition. */
#define WAITERS(object) sync_waiters(&(object).belay__private)

#define UNTIL(condition) \
    while (!(condition)) \
    BELAY_AWAIT(belay_yield())

#define ENTER(who, ...)                                                         \
    do {                                                                        \
        (who) = (struct actor){__VA_ARGS__};                                    \
        BELAY_CHECK(belay_spawn_on(&(who).group, 0, perform, .actor = &(who))); \
    } while (0)

#define ENTER_RACING(who, ...)                                            \
    do {                                                                  \
        (who) = (struct actor){__VA_ARGS__};                              \
        BELAY_CHECK(belay_spawn(&(who).group, perform, .actor = &(who))); \
    } while (0)

#define CANCEL(who) belay_group_cancel(&(who).group)

#define DROP(who)                                                          \
    do {                                                                   \
        BELAY_CHECK(belay_group_cancel_with(&(who).group, .grace_ns = 1)); \
        BELAY_AWAIT(belay_join(&(who).group));                             \
    } while (0)

#define EXPECT_GETS(who, wanted)                      \
    do {                                              \
        BELAY_AWAIT(belay_event_wait(&(who).waited)); \
        EXPECT_EQ((who).status, wanted);              \
    } while (0)

#define EXIT(who)                              \
    do {                                       \
        belay_event_set(&(who).leave);         \
        BELAY_AWAIT(belay_join(&(who).group)); \
    } while (0)

#define EXIT_WITH(who, wanted)           \
    do {                                 \
        EXIT(who);                       \
        EXPECT_EQ((who).status, wanted); \
    } while (0)

/* Up to a few microseconds, so that another worker sometimes gets in first. */
static inline void dawdle(void)
{
    int64_t until_ns = belay_now() + (int64_t)(test_random_below(100) * test_random_below(100));

    while (belay_now() < until_ns)
        continue;
}

/* Does the two things in either order, with a pause between them. */
#define RACE(first, second)          \
    do {                             \
        if (test_random_below(2)) {  \
            first, dawdle(), second; \
        } else {                     \
            second, dawdle(), first; \
        }                            \
    } while (0)

struct direct {
    const belay_task_type *scene;
};

BELAY_STATIC_TASK(direct)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call_type(self->scene, self, 0));
    BELAY_END;
}

struct produce {
    const belay_task_type *scene;
    belay_group group;
};

BELAY_STATIC_TASK(produce)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, 0, direct, .scene = self->scene));
    BELAY_END;
}

static inline void play(const belay_task_type *scene, int workers)
{
    TEST_RUN(produce, .scene = scene);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 0);
}

/* A test on 1, 2 and 8 workers. The director's body follows, and its frame has these props. */
#define SCENE(name)                           \
    struct name {                             \
        struct actor a, b, c;                 \
        belay_group group;                    \
        belay_mutex mutex;                    \
        belay_rwlock rwlock;                  \
        belay_semaphore semaphore;            \
        belay_event event;                    \
        belay_condition condition;            \
        belay_interval interval;              \
        belay_channel *channel, *other;       \
        int64_t start_ns;                     \
        int round, i, item, status, result;   \
        int counts[3];                        \
    };                                        \
    BELAY_DECLARE_STATIC(name);               \
    TEST_ON_WORKERS(name)                     \
    {                                         \
        play(BELAY_TASK_TYPE(name), workers); \
    }                                         \
    BELAY_STATIC_TASK(name)

#define REPEAT(counter, times) for ((counter) = 0; (counter) < (times); (counter)++)

/* An operation in a scope that is cancelled from the start. */
#define EXPECT_CANCELLED_AT_ONCE(op) EXPECT_AWAIT(belay_timeout(0, op), -ETIMEDOUT)

static inline int put(belay_channel *channel, int item)
{
    return belay_channel_try_send(channel, &item);
}

/* The next item, which is positive; or else the status of the receive. */
static inline int get(belay_channel *channel)
{
    int item;
    int status = belay_channel_try_receive(channel, &item);

    return status == 1 ? item : status;
}

/* A channel of ints for the rest of the frame. */
#define OPEN(channel, ...)                                       \
    do {                                                         \
        (channel) = belay_channel_new(sizeof(int), __VA_ARGS__); \
        BELAY_DEFER(belay_channel_release(channel));             \
    } while (0)

#endif
