/*
 * Groups with the default policy: failure, joining, and who may spawn.
 */
#include "tests/support/tasks.h"

static struct test_tally tally;
static atomic_int runs;

struct the_first_failure_cancels_the_rest {
    belay_group group;
};

TEST_TASK(the_first_failure_cancels_the_rest)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally, .cleanup_ns = BELAY_MS(20)));
    BELAY_CHECK(belay_spawn(&self->group, test_give, .status = -EIO));
    AWAIT_UNTIL(tally.cancelled == 2);
    EXPECT_EQ(belay_spawn(&self->group, test_give, .runs = &runs), -EIO);
    EXPECT_AWAIT(belay_join(&self->group), -EIO);
    EXPECT_EQ(tally.ended, 2);
    EXPECT_EQ(runs, 0);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 0);

    BELAY_CHECK(belay_spawn(&self->group, test_give, .runs = &runs));
    EXPECT_AWAIT(belay_join(&self->group), 0);
    EXPECT_EQ(runs, 1);
    BELAY_END;
}

struct a_child_that_raises_cancellation_has_failed {
    belay_group group;
};

TEST_TASK(a_child_that_raises_cancellation_has_failed)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, test_give, .status = BELAY_CANCELLED));
    EXPECT_AWAIT(belay_join(&self->group), -ECANCELED);
    BELAY_END;
}

struct a_child_cancelled_before_it_starts_runs_to_its_first_checkpoint {
    belay_group group;
    int round;
};

TEST_TASK(a_child_cancelled_before_it_starts_runs_to_its_first_checkpoint)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(5000); self->round++) {
        BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
        belay_group_cancel(&self->group);
        BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
        BELAY_CHECK(belay_spawn(&self->group, test_give, .runs = &runs));
        EXPECT_AWAIT(belay_join(&self->group), 0);
        EXPECT_EQ(tally.ended, 2 * (self->round + 1));
        EXPECT_EQ(runs, self->round + 1);
    }
    BELAY_END;
}

struct spawn_into {
    belay_group *group;
    int generations;
};

BELAY_STATIC_TASK(spawn_into)
{
    BELAY_BEGIN;
    runs++;
    BELAY_AWAIT(belay_sleep(BELAY_US(50)));
    if (self->generations)
        BELAY_CHECK(belay_spawn(self->group, spawn_into, .group = self->group,
                                .generations = self->generations - 1));
    BELAY_END;
}

struct a_group_takes_spawns_until_its_join_returns {
    belay_group group;
    belay_group others;
};

TEST_TASK(a_group_takes_spawns_until_its_join_returns)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, spawn_into, .group = &self->group, .generations = 9));
    EXPECT_AWAIT(belay_join(&self->group), 0);
    EXPECT_EQ(runs, 10);

    BELAY_CHECK(belay_spawn(&self->others, spawn_into, .group = &self->group, .generations = 9));
    EXPECT_AWAIT(belay_join(&self->others), -EPERM);
    EXPECT_EQ(runs, 11);
    belay_group_cancel(&self->group);
    EXPECT_AWAIT(belay_join(&self->group), 0);
    BELAY_END;
}

static atomic_int accepted;
static atomic_bool enough;

static void spawn_as_outsider(belay_group *group)
{
    int error = belay_spawn(group, test_give, .runs = &runs);

    EXPECT(error == 0 || error == -EPERM);
    accepted += error == 0;
    if (test_random_below(4) == 0)
        belay_group_cancel(group);
}

static void *spawn_from_thread(void *group)
{
    while (!enough) {
        spawn_as_outsider(group);
        test_compute((int64_t)test_random_below(BELAY_US(5)));
    }
    return NULL;
}

struct spawn_from_task {
    belay_group *group;
};

BELAY_STATIC_TASK(spawn_from_task)
{
    BELAY_BEGIN;
    while (!enough) {
        spawn_as_outsider(self->group);
        BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

struct a_spawn_that_races_the_join_is_joined_or_refused {
    belay_group group;
    belay_group others;
    pthread_t thread;
    int round;
};

TEST_TASK(a_spawn_that_races_the_join_is_joined_or_refused)
{
    BELAY_BEGIN;
    self->thread = test_start_thread(spawn_from_thread, &self->group);
    BELAY_CHECK(belay_spawn(&self->others, spawn_from_task, .group = &self->group));
    for (; self->round < test_rounds(5000) || accepted < 100; self->round++) {
        BELAY_CHECK(belay_group_open(&self->group));
        if (self->round % 2)
            BELAY_AWAIT(belay_yield());
        BELAY_AWAIT(belay_join(&self->group));
        int spawned = accepted;
        EXPECT_GE(runs, spawned);
    }
    enough = true;
    test_join_thread(self->thread);
    BELAY_AWAIT(belay_join(&self->others));
    EXPECT_EQ(runs, accepted);
    BELAY_END;
}

struct join_as_outsider {
    belay_group *group;
};

BELAY_STATIC_TASK(join_as_outsider)
{
    BELAY_BEGIN;
    EXPECT_EQ(belay_group_open(self->group), -EPERM);
    EXPECT_AWAIT(belay_join(self->group), -EPERM);
    BELAY_END;
}

struct only_the_owner_opens_and_joins {
    belay_group group;
    belay_group others;
};

TEST_TASK(only_the_owner_opens_and_joins)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, join_as_outsider, .group = &self->group));
    BELAY_CHECK(belay_spawn(&self->others, join_as_outsider, .group = &self->group));
    BELAY_AWAIT(belay_call(join_as_outsider, .group = &self->group));
    BELAY_AWAIT(belay_join(&self->others));
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 6);
    EXPECT_CONTAINS(test_last_report(BELAY_REPORT_MISUSE).message, "contains a group joins it");
    EXPECT_STR_EQ(test_last_report(BELAY_REPORT_MISUSE).task, "join_as_outsider");

    BELAY_CHECK(belay_group_open(&self->group));
    EXPECT_EQ(belay_group_open(&self->group), -EBUSY);
    EXPECT_EQ(belay_spawn_on(&self->group, belay_worker_count(), test_give), -EINVAL);
    BELAY_END;
}

struct leave_with {
    int status;
    int child_error;
    struct test_tally tally; /* the child uses its owner's frame to the last */
    belay_group group;
};

BELAY_STATIC_TASK(leave_with)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT_EQ(self->tally.ended, 1); tally.cause = self->tally.cause);
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &self->tally,
                            .cleanup_ns = BELAY_MS(2), .error = self->child_error));
    BELAY_RETURN(self->status);
    BELAY_END;
}

struct a_frame_that_ends_joins_its_children {
    int unused;
};

TEST_TASK(a_frame_that_ends_joins_its_children)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_call(leave_with, .status = -EIO), -EIO);
    EXPECT_EQ(tally.cause, BELAY_BY_FAILURE);
    EXPECT_AWAIT(belay_call(leave_with, .status = BELAY_CANCELLED), BELAY_CANCELLED);
    EXPECT_EQ(tally.cause, BELAY_BY_PARENT_EXIT);
    EXPECT_AWAIT(belay_call(leave_with, .status = BELAY_CANCELLED, .child_error = -EIO), -EIO);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_call(leave_with, .status = 3)), -ETIMEDOUT);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 0);

    EXPECT_AWAIT(belay_call(leave_with, .status = -EIO, .child_error = -EPIPE), -EIO);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EPIPE);
    BELAY_END;
}

struct join_when_cancelled {
    bool late;
    struct test_tally tally;
    belay_group group;
};

BELAY_STATIC_TASK(join_when_cancelled)
{
    BELAY_BEGIN;
    BELAY_CHECK(
        belay_spawn(&self->group, test_park, .tally = &self->tally, .cleanup_ns = BELAY_MS(5)));
    if (self->late)
        EXPECT_AWAIT(belay_sleep(BELAY_FOREVER), BELAY_CANCELLED);
    EXPECT_AWAIT(belay_join(&self->group), BELAY_CANCELLED);
    EXPECT_EQ(self->tally.ended, 1);
    BELAY_END;
}

struct a_cancelled_join_still_waits_for_the_children {
    belay_group group;
};

TEST_TASK(a_cancelled_join_still_waits_for_the_children)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_timeout(BELAY_MS(1), belay_call(join_when_cancelled)));
    BELAY_AWAIT(belay_timeout(BELAY_MS(1), belay_call(join_when_cancelled, .late = true)));

    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally, .cleanup_ns = BELAY_MS(5)));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_join(&self->group)), -ETIMEDOUT);
    EXPECT_EQ(tally.ended, 1);
    EXPECT_EQ(tally.cause, BELAY_BY_DEADLINE);
    BELAY_END;
}

struct cancelling_a_group_spares_its_owner {
    belay_group group;
};

TEST_TASK(cancelling_a_group_spares_its_owner)
{
    BELAY_BEGIN;
    for (int i = 0; i < 1000; i++)
        BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
    AWAIT_UNTIL(tally.parked == 1000);
    belay_group_cancel(&self->group);
    EXPECT_AWAIT(belay_join(&self->group), 0);
    EXPECT_EQ(tally.cancelled, 1000);
    EXPECT_AWAIT(belay_sleep(1), 0);
    BELAY_END;
}

struct a_cancel_hides_no_error {
    belay_group group;
};

TEST_TASK(a_cancel_hides_no_error)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally, .error = -EPIPE));
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally, .cleanup_ns = BELAY_MS(2)));
    belay_group_cancel(&self->group);
    EXPECT_AWAIT(belay_join(&self->group), -EPIPE);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 0);

    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally, .error = -EPIPE));
    BELAY_CHECK(belay_spawn(&self->group, test_give, .status = -EIO));
    EXPECT_AWAIT(belay_join(&self->group), -EIO);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 1);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EPIPE);
    EXPECT_EQ(tally.ended, 3);
    BELAY_END;
}

struct hand_out {
    belay_group *handlers;
    int64_t then_sleep_ns;
};

BELAY_STATIC_TASK(hand_out)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(self->handlers, test_park, .tally = &tally));
    BELAY_AWAIT(belay_sleep(self->then_sleep_ns));
    BELAY_END;
}

struct a_child_belongs_to_its_group_not_to_its_spawner {
    belay_group handlers;
};

TEST_TASK(a_child_belongs_to_its_group_not_to_its_spawner)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->handlers));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_call(hand_out, .handlers = &self->handlers,
                                                       .then_sleep_ns = BELAY_FOREVER)),
                 -ETIMEDOUT);
    AWAIT_UNTIL(tally.parked);
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    EXPECT_EQ(tally.cancelled, 0);

    belay_group_cancel(&self->handlers);
    BELAY_AWAIT(
        belay_shield(belay_call(hand_out, .handlers = &self->handlers, .then_sleep_ns = 0)));
    BELAY_AWAIT(belay_join(&self->handlers));
    EXPECT_EQ(tally.cancelled, 2);
    BELAY_END;
}

static void *cancel_group(void *group)
{
    belay_group_cancel(group);
    return NULL;
}

struct await_thread {
    pthread_t *thread;
    belay_group group;
};

BELAY_STATIC_TASK(await_thread)
{
    BELAY_BEGIN;
    for (unsigned i = 0; i < belay_worker_count(); i++)
        BELAY_CHECK(belay_spawn_on(&self->group, i, test_park, .tally = &tally));
    *self->thread = test_start_thread(cancel_group, &self->group);
    /* The owner may now join from another worker than the one on which it opened the group. */
    BELAY_AWAIT(belay_yield());
    BELAY_END;
}

TEST_ON_WORKERS(the_runtime_may_end_while_a_thread_returns_from_its_cancel)
{
    for (int round = 0; round < test_rounds(30); round++) {
        pthread_t thread = 0;

        TEST_RUN(await_thread, .thread = &thread);
        test_join_thread(thread);
        EXPECT_EQ(tally.cancelled, (round + 1) * workers);
    }
}
