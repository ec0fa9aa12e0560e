/*
 * Waking more waiters than one call wakes itself. All run on worker 0, so the order is exact.
 */
#include "tests/sched/sync/stage.h"

#include <belay/test.h>
#include <stdlib.h>

#include "sched/state/worker.h"

enum { CROWD = 1000, SLICE = 64 };

static struct {
    belay_event *event;
    belay_condition condition;
    belay_mutex mutex;
    belay_semaphore semaphore;
    belay_rwlock rwlock;
    belay_channel *channel;
} the;

static atomic_int arrived, passed;
static bool shuffled;   /* by a simulation */
static int latest = -1; /* the place of the last to pass */

struct member {
    enum act act;
    int place, item, status, result;
};

static belay_op wait_op(belay_await *await, struct member *member)
{
    const belay_case on_event = belay_on_event(the.event);

    switch (member->act) {
    case EVENT:
        return belay_event_wait_op(await, the.event);
    case SELECT:
        return belay_select_op(await, &member->result, &on_event, 1, BELAY_SELECT_ORDERED);
    case CONDITION:
        return belay_condition_wait_op(await, &the.condition, &the.mutex);
    case ACQUIRE:
        return belay_semaphore_acquire_op(await, &the.semaphore, 1);
    case READ:
        return belay_rwlock_read_op(await, &the.rwlock);
    default:
        return belay_channel_receive_op(await, the.channel, &member->item, sizeof member->item);
    }
}

BELAY_STATIC_TASK(member)
{
    BELAY_BEGIN;
    if (self->act == CONDITION)
        BELAY_AWAIT(belay_mutex_lock(&the.mutex));
    self->place = arrived++;
    BELAY_OBSERVE(self->status, wait_op(BELAY_AWAITING, self));
    if (self->act == CONDITION)
        BELAY_CHECK(belay_mutex_unlock(&the.mutex));
    if (self->status == BELAY_CANCELLED)
        BELAY_RETURN(BELAY_CANCELLED);
    EXPECT_EQ(self->status, 0);
    EXPECT(shuffled || self->place > latest);
    latest = self->place;
    if (self->act == ACQUIRE)
        BELAY_CHECK(belay_semaphore_forget(&the.semaphore));
    passed++;
    BELAY_END;
}

static belay_event event;

#define GATHER(group, count, kind)                                           \
    do {                                                                     \
        the.event = the.event ?: &event;                                     \
        self->item = arrived + (count);                                      \
        REPEAT(self->i, count)                                               \
            BELAY_CHECK(belay_spawn_on(&(group), 0, member, .act = (kind))); \
        UNTIL(arrived == self->item);                                        \
    } while (0)

#define EXPECT_PASSED(count)                   \
    do {                                       \
        BELAY_AWAIT(belay_join(&self->group)); \
        EXPECT_EQ(passed, count);              \
    } while (0)

struct set_event {
    belay_group group;
    int i, item;
    bool counts;
};

BELAY_STATIC_TASK(set_event)
{
    BELAY_BEGIN;
    shuffled = true;
    GATHER(self->group, CROWD, EVENT);
    belay_event_set(the.event);
    if (self->counts)
        EXPECT_EQ(belay__queue_length(&belay__this_worker->queue), SLICE);
    EXPECT_PASSED(CROWD);
    BELAY_END;
}

/* A simulation has no backstop, so only the workers wake anyone. */
TEST(a_set_wakes_only_a_slice_itself)
{
    EXPECT_EQ(belay_simulate(NULL, set_event, .counts = true), 0);
}

TEST(the_woken_wake_the_rest)
{
    EXPECT_EQ(belay_simulate(NULL, set_event), 0);
}

SCENE(a_clear_takes_back_nothing_and_newcomers_wait_for_the_next_set)
{
    BELAY_BEGIN;
    GATHER(self->group, CROWD, EVENT);
    GATHER(self->group, CROWD, SELECT);
    belay_event_set(the.event);
    belay_event_clear(the.event);
    ENTER(self->a, .act = EVENT, .on = the.event);
    EXPECT_PASSED(2 * CROWD);
    UNTIL(WAITERS(*the.event) == 1);
    belay_event_set(the.event);
    EXIT_WITH(self->a, 0);
    BELAY_END;
}

SCENE(a_second_set_goes_behind_the_first)
{
    BELAY_BEGIN;
    GATHER(self->group, CROWD, EVENT);
    REPEAT(self->round, 5) {
        belay_event_set(the.event);
        belay_event_clear(the.event);
        GATHER(self->group, CROWD, EVENT);
    }
    belay_event_set(the.event);
    EXPECT_PASSED(6 * CROWD);
    BELAY_END;
}

SCENE(cancelled_waiters_pass_the_wake_on_and_leave_the_backlog)
{
    BELAY_BEGIN;
    GATHER(self->a.group, 2 * SLICE, EVENT);
    GATHER(self->group, CROWD, EVENT);
    GATHER(self->a.group, CROWD, SELECT);
    belay_event_set(the.event);
    CANCEL(self->a);
    EXPECT_PASSED(CROWD);
    BELAY_END;
}

SCENE(the_event_may_be_freed_once_its_waiters_have_gone)
{
    BELAY_BEGIN;
    the.event = calloc(1, sizeof *the.event);
    GATHER(self->group, CROWD, EVENT);
    belay_event_set(the.event);
    belay_group_cancel(&self->group);
    EXPECT_PASSED(0);
    EXPECT(!the.event->belay__private.queue.backlog);
    free(the.event);
    BELAY_END;
}

SCENE(a_notify_all_reaches_everyone_in_order)
{
    BELAY_BEGIN;
    GATHER(self->group, CROWD, CONDITION);
    belay_condition_notify_all(&the.condition);
    GATHER(self->group, 1, CONDITION);
    belay_condition_notify_one(&the.condition);
    EXPECT_PASSED(CROWD + 1);
    BELAY_END;
}

SCENE(a_close_reaches_every_receiver)
{
    BELAY_BEGIN;
    OPEN(the.channel, 0);
    GATHER(self->group, CROWD, RECEIVE);
    belay_channel_close(the.channel);
    EXPECT_PASSED(CROWD);
    BELAY_END;
}

SCENE(a_semaphore_is_exact_during_a_large_release)
{
    BELAY_BEGIN;
    GATHER(self->group, CROWD, ACQUIRE);
    belay_semaphore_add(&the.semaphore, CROWD / 2);
    UNTIL(passed == CROWD / 2);
    EXPECT_EQ(WAITERS(the.semaphore), CROWD / 2);
    belay_semaphore_add(&the.semaphore, CROWD / 2 + 3);
    EXPECT_EQ(belay_semaphore_available(&the.semaphore), 3);
    EXPECT_PASSED(CROWD);
    BELAY_END;
}

SCENE(a_reader_may_join_those_that_are_being_let_in)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_rwlock_write(&the.rwlock));
    GATHER(self->group, CROWD, READ);
    BELAY_CHECK(belay_rwlock_unlock(&the.rwlock));
    EXPECT_EQ(belay_rwlock_try_read(&the.rwlock), 0);
    EXPECT_PASSED(CROWD);
    BELAY_END;
}

static int stop_runtime(void *runtime)
{
    return belay_runtime_stop(runtime, TEST_HOUR);
}

static belay_runtime *other;
static atomic_bool woken;

struct outsider {
    int unused;
};

BELAY_STATIC_TASK(outsider)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_event_wait(the.event));
    woken = true;
    BELAY_END;
}

SCENE(stuck_waiters_do_not_hold_up_one_in_another_runtime)
{
    BELAY_BEGIN;
    GATHER(self->group, CROWD, EVENT);
    BELAY_CHECK(belay_runtime_start(&other, &(belay_config){.workers = 1}));
    BELAY_CHECK(belay_runtime_spawn(other, outsider));
    BLOCK_UNTIL(WAITERS(*the.event) == CROWD + 1);
    belay_event_set(the.event);
    BLOCK_UNTIL(woken);
    EXPECT_PASSED(CROWD);
    BELAY_AWAIT(belay_blocking(stop_runtime, other));
    BELAY_END;
}
