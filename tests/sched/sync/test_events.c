#include "tests/sched/sync/stage.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

SCENE(a_set_wakes_every_waiter_even_if_a_clear_follows)
{
    BELAY_BEGIN;
    ENTER(self->a, .act = EVENT, .on = &self->event);
    ENTER(self->b, .act = EVENT, .on = &self->event);
    UNTIL(WAITERS(self->event) == 2);
    belay_event_set(&self->event);
    EXPECT(belay_event_is_set(&self->event));
    belay_event_clear(&self->event);
    EXIT_WITH(self->a, 0);
    EXIT_WITH(self->b, 0);
    EXPECT(!belay_event_is_set(&self->event));
    EXPECT_AWAIT(belay_timeout(BELAY_US(100), belay_event_wait(&self->event)), -ETIMEDOUT);
    BELAY_END;
}

SCENE(a_set_event_stays_set_but_does_not_beat_a_cancel)
{
    BELAY_BEGIN;
    belay_event_set(&self->event);
    EXPECT_AWAIT(belay_event_wait(&self->event), 0);
    EXPECT_CANCELLED_AT_ONCE(belay_event_wait(&self->event));
    EXPECT_AWAIT(belay_event_wait(&self->event), 0);
    BELAY_END;
}

SCENE(a_cancel_before_the_resumption_wins_in_either_order)
{
    BELAY_BEGIN;
    REPEAT(self->round, RACES) {
        belay_event_clear(&self->event);
        ENTER(self->a, .act = EVENT, .on = &self->event);
        UNTIL(WAITERS(self->event) == 1);
        RACE(belay_event_set(&self->event), CANCEL(self->a));
        EXIT_WITH(self->a, BELAY_CANCELLED);
    }
    BELAY_END;
}

struct signal_in_cleanup {
    belay_event *signal;
};

BELAY_STATIC_TASK(signal_in_cleanup)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_event_set(self->signal));
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

struct shielded_owner {
    belay_event *signal;
    int *status;
    belay_group group;
};

BELAY_STATIC_TASK(shielded_owner)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, signal_in_cleanup, self->signal));
    BELAY_OBSERVE(*self->status, belay_shield(belay_event_wait(self->signal)));
    BELAY_END;
}

SCENE(a_shielded_owner_does_not_protect_its_earlier_child)
{
    BELAY_BEGIN;
    self->status = -1;
    BELAY_CHECK(
        belay_spawn(&self->group, shielded_owner, .signal = &self->event, .status = &self->status));
    UNTIL(WAITERS(self->event) == 1);
    belay_group_cancel(&self->group);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(self->status, 0);
    BELAY_END;
}

/* The waiter frees each event as soon as it may. The sanitizers catch a setter that lingers. */
static void *set_each(void *channel)
{
    belay_event *event;

    while (belay_channel_receive_blocking_sized(channel, &event, sizeof(void *), BELAY_FOREVER))
        belay_event_set(event);
    return NULL;
}

struct free_when_woken {
    belay_channel *channel;
    void *event;
    int round;
};

BELAY_STATIC_TASK(free_when_woken)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_channel_close(self->channel));
    REPEAT(self->round, RACES) {
        self->event = calloc(1, sizeof(belay_event));
        BELAY_AWAIT(belay_channel_send(self->channel, &self->event));
        dawdle();
        BELAY_AWAIT(belay_event_wait(self->event));
        free(self->event);
    }
    BELAY_END;
}

TEST_ON_WORKERS(an_event_can_be_freed_while_a_thread_is_still_setting_it)
{
    belay_config config = {.workers = (unsigned)workers};
    belay_channel *channel = belay_channel_new(sizeof(void *), 1);
    pthread_t setter;

    EXPECT_EQ(pthread_create(&setter, NULL, set_each, channel), 0);
    EXPECT_EQ(belay_run(&config, free_when_woken, .channel = channel), 0);
    pthread_join(setter, NULL);
    belay_channel_release(channel);
}

enum { MESSAGES = 1000000 };

struct mailbox {
    belay_event news;
    atomic_int published[2];
    atomic_int seen[2];
    atomic_int next_publisher;
    int turns; /* Plain, so that ThreadSanitizer sees two turns that overlap. */
    atomic_bool in_turn;
    belay_scope *scope;
    pthread_t publishers[2];
};

static void *publish(void *argument)
{
    struct mailbox *mailbox = argument;
    int me = mailbox->next_publisher++;
    int last = test_count(MESSAGES);

    for (int message = 1; message <= last; message++) {
        atomic_store_explicit(&mailbox->published[me], message, memory_order_relaxed);
        belay_event_set(&mailbox->news);
        if (test_random_below(64) == 0)
            dawdle();
        /* A later wake would hide a lost one, so now and then there is none until this is seen. */
        if (message == last || test_random_below(4096) == 0)
            while (mailbox->seen[me] != message)
                sched_yield();
    }
    return NULL;
}

static void *publish_then_cancel(void *argument)
{
    struct mailbox *mailbox = argument;

    publish(mailbox);
    pthread_join(mailbox->publishers[0], NULL);
    belay_scope_cancel(mailbox->scope);
    return NULL;
}

static void read_mail(struct mailbox *mailbox)
{
    EXPECT(!atomic_exchange_explicit(&mailbox->in_turn, true, memory_order_relaxed));
    belay_event_clear(&mailbox->news);
    mailbox->turns++;
    for (int i = 0; i < 2; i++)
        mailbox->seen[i] = atomic_load_explicit(&mailbox->published[i], memory_order_relaxed);
    atomic_store_explicit(&mailbox->in_turn, false, memory_order_relaxed);
}

struct subscribe {
    struct mailbox *mailbox;
};

BELAY_STATIC_TASK(subscribe)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT(belay_within(self->mailbox->scope, belay_event_wait(&self->mailbox->news)));
        read_mail(self->mailbox);
    }
    BELAY_END;
}

TEST_ON_WORKERS(two_threads_wake_one_task_and_no_wake_is_lost)
{
    belay_config config = {.workers = (unsigned)workers};
    struct mailbox mailbox = {.scope = belay_scope_detached()};

    EXPECT_EQ(pthread_create(&mailbox.publishers[0], NULL, publish, &mailbox), 0);
    EXPECT_EQ(pthread_create(&mailbox.publishers[1], NULL, publish_then_cancel, &mailbox), 0);
    EXPECT_EQ(belay_run(&config, subscribe, &mailbox), -ECANCELED);
    pthread_join(mailbox.publishers[1], NULL);
    EXPECT_EQ(mailbox.seen[0], test_count(MESSAGES));
    EXPECT_EQ(mailbox.seen[1], test_count(MESSAGES));
    belay_scope_release(mailbox.scope);
}

/* b and then c wait at the condition. */
#define LINE_UP_AT_CONDITION(enter)                                                      \
    do {                                                                                 \
        enter(self->b, .act = CONDITION, .on = &self->condition, .mutex = &self->mutex,  \
              .habit = DEFERS);                                                          \
        UNTIL(WAITERS(self->condition) == 1);                                            \
        enter(self->c, .act = CONDITION, .on = &self->condition, .mutex = &self->mutex); \
        UNTIL(WAITERS(self->condition) == 2);                                            \
    } while (0)

SCENE(notices_go_in_order_and_are_not_kept)
{
    BELAY_BEGIN;
    belay_condition_notify_one(&self->condition);
    belay_condition_notify_all(&self->condition);
    LINE_UP_AT_CONDITION(ENTER);
    belay_condition_notify_one(&self->condition);
    EXPECT_GETS(self->b, 0);
    EXPECT_EQ(belay_mutex_try_lock(&self->mutex), -EAGAIN);
    EXPECT_EQ(WAITERS(self->condition), 1);
    EXIT(self->b);
    belay_condition_notify_one(&self->condition);
    EXIT_WITH(self->c, 0);

    LINE_UP_AT_CONDITION(ENTER);
    belay_condition_notify_all(&self->condition);
    belay_event_set(&self->c.leave);
    EXIT_WITH(self->b, 0);
    EXIT_WITH(self->c, 0);
    BELAY_END;
}

SCENE(a_notice_racing_with_a_cancel_reaches_one_waiter)
{
    BELAY_BEGIN;
    REPEAT(self->round, RACES) {
        LINE_UP_AT_CONDITION(ENTER_RACING);
        belay_event_set(&self->c.leave);
        RACE(belay_condition_notify_one(&self->condition), CANCEL(self->b));
        EXIT(self->b);
        if (self->b.status == 0) {
            EXPECT_EQ(WAITERS(self->condition), 1);
            belay_condition_notify_one(&self->condition);
        }
        EXIT_WITH(self->c, 0);
    }
    BELAY_END;
}

SCENE(a_cancelled_condition_wait_ends_only_with_the_mutex)
{
    BELAY_BEGIN;
    LINE_UP_AT_CONDITION(ENTER);
    BELAY_AWAIT(belay_mutex_lock(&self->mutex));
    CANCEL(self->b);
    CANCEL(self->c);
    UNTIL(WAITERS(self->mutex) == 2);
    belay_mutex_unlock(&self->mutex);
    belay_event_set(&self->c.leave);
    EXIT_WITH(self->b, BELAY_CANCELLED);
    EXIT_WITH(self->c, BELAY_CANCELLED);
    BELAY_END;
}

SCENE(a_condition_wait_that_times_out_has_the_mutex)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_mutex_lock(&self->mutex));
    EXPECT_CANCELLED_AT_ONCE(belay_condition_wait(&self->condition, &self->mutex));
    EXPECT_AWAIT(belay_timeout(BELAY_US(200), belay_condition_wait(&self->condition, &self->mutex)),
                 -ETIMEDOUT);
    EXPECT_EQ(WAITERS(self->condition), 0);
    EXPECT_EQ(belay_mutex_unlock(&self->mutex), 0);
    BELAY_END;
}

SCENE(a_drop_ends_a_condition_wait_without_the_mutex_and_passes_on_its_notice)
{
    BELAY_BEGIN;
    LINE_UP_AT_CONDITION(ENTER);
    BELAY_AWAIT(belay_mutex_lock(&self->mutex));
    belay_condition_notify_one(&self->condition);
    UNTIL(WAITERS(self->mutex) == 1);
    DROP(self->b);
    belay_mutex_unlock(&self->mutex);
    EXIT_WITH(self->c, 0);
    EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 0);
    BELAY_END;
}

SCENE(a_condition_wait_tells_of_poison_or_leaves_it_for_the_next_owner)
{
    BELAY_BEGIN;
    LINE_UP_AT_CONDITION(ENTER);
    ENTER(self->a, .act = LOCK, .on = &self->mutex, .habit = NEVER_RELEASES);
    EXIT_WITH(self->a, 0);
    CANCEL(self->b);
    EXIT_WITH(self->b, BELAY_CANCELLED);
    belay_condition_notify_one(&self->condition);
    EXIT_WITH(self->c, BELAY_POISONED);
    BELAY_END;
}
