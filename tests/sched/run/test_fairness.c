/*
 * What a busy worker owes to the work that waits for it. A hog takes steps, each of which moves the
 * clock by a microsecond, and the tests count how many pass before the other work is done.
 */
#include "tests/support/manual_clock.h"

enum { MOST_STEPS = 10000 };

static int steps;
static int served_at = -1;
static struct test_gate gate = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Returns false once the hog has had all its steps. */
static bool take_step(void)
{
    test_advance(BELAY_US(1));
    return ++steps < MOST_STEPS;
}

#define EXPECT_SERVED_BETWEEN(least, most) \
    do {                                   \
        EXPECT_GE(served_at, least);       \
        EXPECT_LE(served_at, most);        \
    } while (0)

struct waiter {
    bool yields;
    bool passes;
    int64_t sleep_ns;
};

BELAY_STATIC_TASK(waiter)
{
    BELAY_BEGIN;
    if (self->yields)
        BELAY_AWAIT(belay_yield());
    if (self->passes)
        BELAY_AWAIT(test_gate_pass(&gate));
    if (self->sleep_ns)
        BELAY_AWAIT(belay_sleep(self->sleep_ns));
    served_at = steps;
    BELAY_END;
}

/* A hog that keeps the newest spawn, or in a cancelled group the urgent queue, always filled. */
struct chain {
    belay_group *group;
};

BELAY_STATIC_TASK(chain)
{
    BELAY_BEGIN;
    if (take_step())
        BELAY_CHECK(belay_spawn(self->group, chain, .group = self->group));
    BELAY_END;
}

/* A hog whose awaits are always ready. */
struct never_wait {
    int unused;
};

BELAY_STATIC_TASK(never_wait)
{
    BELAY_BEGIN;
    while (take_step())
        BELAY_AWAIT(belay_call(test_give));
    BELAY_END;
}

#define FAIRNESS_TEST(name) \
    struct name {           \
        belay_group hogs;   \
        belay_group group;  \
        int count;          \
    };                      \
    TEST_ON_MANUAL_CLOCK(name, 1)

#define KEEP_PACE() BELAY_AWAIT(belay_call(test_pace, .turn_ns = BELAY_US(1)))

FAIRNESS_TEST(an_old_spawn_gets_a_turn)
{
    BELAY_BEGIN;
    KEEP_PACE();
    BELAY_CHECK(belay_spawn(&self->group, waiter));
    BELAY_CHECK(belay_spawn(&self->hogs, chain, .group = &self->hogs));
    BELAY_AWAIT(belay_join(&self->hogs));
    EXPECT_SERVED_BETWEEN(1000, 1050);
    BELAY_END;
}

FAIRNESS_TEST(an_old_wake_gets_a_turn)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, waiter, .passes = true));
    KEEP_PACE();
    test_gate_open(&gate);
    BELAY_CHECK(belay_spawn(&self->hogs, chain, .group = &self->hogs));
    BELAY_AWAIT(belay_join(&self->hogs));
    EXPECT_SERVED_BETWEEN(100, 150);
    BELAY_END;
}

FAIRNESS_TEST(an_old_yield_gets_a_turn)
{
    BELAY_BEGIN;
    KEEP_PACE();
    BELAY_CHECK(belay_spawn(&self->hogs, chain, .group = &self->hogs));
    BELAY_CHECK(belay_spawn(&self->group, waiter, .yields = true));
    BELAY_AWAIT(belay_join(&self->hogs));
    EXPECT_SERVED_BETWEEN(200, 250);
    BELAY_END;
}

FAIRNESS_TEST(urgent_work_gets_most_turns_but_not_all)
{
    BELAY_BEGIN;
    KEEP_PACE();
    BELAY_CHECK(belay_spawn(&self->hogs, chain, .group = &self->hogs));
    belay_group_cancel(&self->hogs);
    BELAY_AWAIT(belay_yield());
    served_at = steps;
    EXPECT_SERVED_BETWEEN(240, 300);
    for (; take_step(); self->count++)
        BELAY_AWAIT(belay_yield());
    EXPECT_GT(self->count, MOST_STEPS / 20);
    EXPECT_LT(self->count, MOST_STEPS / 4);
    BELAY_END;
}

FAIRNESS_TEST(a_turn_ends_after_its_time_slice)
{
    BELAY_BEGIN;
    KEEP_PACE();
    BELAY_CHECK(belay_spawn(&self->group, waiter));
    BELAY_AWAIT(belay_call(never_wait));
    EXPECT_SERVED_BETWEEN(40, 70);
    BELAY_END;
}

/* After one slice the hog is still ahead of a yield, and ageing would take four. */
FAIRNESS_TEST(a_second_long_turn_in_a_row_goes_behind_the_yields)
{
    BELAY_BEGIN;
    KEEP_PACE();
    BELAY_CHECK(belay_spawn(&self->group, waiter, .yields = true));
    BELAY_AWAIT(belay_yield());
    BELAY_AWAIT(belay_call(never_wait));
    EXPECT_SERVED_BETWEEN(90, 140);
    BELAY_END;
}

FAIRNESS_TEST(a_busy_worker_fires_its_timers)
{
    BELAY_BEGIN;
    KEEP_PACE();
    BELAY_CHECK(belay_spawn(&self->group, waiter, .sleep_ns = BELAY_US(500)));
    while (take_step())
        BELAY_AWAIT(belay_yield());
    EXPECT_SERVED_BETWEEN(500, 550);
    BELAY_END;
}

struct take_long_turns {
    int unused;
};

BELAY_STATIC_TASK(take_long_turns)
{
    BELAY_BEGIN;
    while (served_at < 0) {
        steps++;
        test_advance(BELAY_US(100));
        BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

FAIRNESS_TEST(longer_turns_bring_maintenance_closer)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(test_pace));
    BELAY_AWAIT(belay_call(test_pace, .turn_ns = BELAY_US(100)));
    BELAY_CHECK(belay_spawn(&self->group, waiter, .sleep_ns = BELAY_US(500)));
    BELAY_AWAIT(belay_call(take_long_turns));
    EXPECT_SERVED_BETWEEN(5, 8);
    BELAY_END;
}

struct poll_for_cancel {
    int unused;
};

BELAY_STATIC_TASK(poll_for_cancel)
{
    BELAY_BEGIN;
    while (!belay_is_cancelled() && take_step())
        ;
    served_at = steps;
    BELAY_RETURN(BELAY_CANCELLED);
    BELAY_END;
}

FAIRNESS_TEST(a_task_that_only_polls_meets_its_deadline)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(BELAY_US(500), belay_call(poll_for_cancel)), -ETIMEDOUT);
    EXPECT_SERVED_BETWEEN(500, 550);
    BELAY_END;
}

struct read_byte {
    belay_stream *stream;
    char byte;
};

BELAY_STATIC_TASK(read_byte)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_read(self->stream, &self->byte, 1), 1);
    served_at = steps;
    BELAY_END;
}

/* The kernel takes its own time, so this sets no limit on the steps. */
static belay_stream *reader, *writer;

FAIRNESS_TEST(a_busy_worker_polls_its_driver)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_pipe(&reader, &writer));
    BELAY_DEFER(belay_stream_close(reader), belay_stream_close(writer));
    BELAY_CHECK(belay_spawn(&self->group, read_byte, .stream = reader));
    KEEP_PACE();
    EXPECT_EQ(write(belay_stream_fd(writer), "x", 1), 1);
    while (served_at < 0)
        KEEP_PACE();
    BELAY_END;
}
