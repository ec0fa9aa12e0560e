/*
 * Timers on a worker that is late: which fire first, and from when their cancels are timed. The
 * clock moves only when a test moves it.
 */
#include "tests/support/manual_clock.h"

enum { CROWD = 5000 };

#define DUE_NS BELAY_MS(1100) /* the clock starts at one second */
#define LATE_NS BELAY_MS(7)

static int sleeps_ended, timeouts_ended;
static int others_before = -1; /* how many of the crowd had ended before the one that stands out */

static void advance_to(int64_t time_ns)
{
    test_advance(time_ns - belay_now());
}

struct sleeper {
    int64_t until_ns;
    bool stands_out;
};

BELAY_STATIC_TASK(sleeper)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep_until(self->until_ns));
    sleeps_ended++;
    if (self->stands_out)
        others_before = timeouts_ended;
    BELAY_END;
}

struct time_out {
    int64_t due_ns;
    bool stands_out;
};

BELAY_STATIC_TASK(time_out)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout_at(self->due_ns, belay_sleep(BELAY_FOREVER)), -ETIMEDOUT);
    timeouts_ended++;
    if (self->stands_out)
        others_before = sleeps_ended;
    BELAY_END;
}

#define EXPIRY_TEST(name)   \
    struct name {           \
        belay_group group;  \
        belay_group others; \
        belay_scope *scope; \
    };                      \
    TEST_ON_MANUAL_CLOCK(name, 1)

/* Lets the children park, and then makes the worker late for DUE_NS. */
#define BE_LATE()                     \
    do {                              \
        BELAY_AWAIT(belay_yield());   \
        advance_to(DUE_NS + LATE_NS); \
    } while (0)

EXPIRY_TEST(a_deadline_passes_the_sleeps_that_are_due)
{
    BELAY_BEGIN;
    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(belay_spawn(&self->group, sleeper, .until_ns = DUE_NS - BELAY_US(20) * i));
    BELAY_CHECK(belay_spawn(&self->group, time_out, .due_ns = DUE_NS, .stands_out = true));
    BE_LATE();
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(others_before, 0);
    BELAY_END;
}

/* The sleeps are due just after the deadline, so in one wheel they would share its slots. */
EXPIRY_TEST(a_deadline_passes_the_sleeps_that_must_cascade)
{
    BELAY_BEGIN;
    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(belay_spawn(&self->others, sleeper, .until_ns = DUE_NS + BELAY_US(20)));
    BELAY_CHECK(belay_spawn(&self->group, time_out, .due_ns = DUE_NS));
    BE_LATE();
    BELAY_AWAIT(belay_call(test_pace, .turns = TEST_MAINTAINED / 2)); /* a few rounds */
    EXPECT_EQ(timeouts_ended, 1);
    EXPECT_LT(sleeps_ended, CROWD);
    BELAY_END;
}

EXPIRY_TEST(a_sleep_ends_among_a_crowd_of_deadlines)
{
    BELAY_BEGIN;
    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(belay_spawn(&self->group, time_out, .due_ns = DUE_NS));
    BELAY_CHECK(belay_spawn(&self->group, sleeper, .until_ns = DUE_NS, .stands_out = true));
    BE_LATE();
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_LT(others_before, CROWD / 10);
    BELAY_END;
}

struct sleep_in_timeout {
    int64_t until_ns;
    int status;
};

BELAY_STATIC_TASK(sleep_in_timeout)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout_at(DUE_NS, belay_sleep_until(self->until_ns)), self->status);
    BELAY_END;
}

EXPIRY_TEST(the_earlier_of_a_sleep_and_its_timeout_decides)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, sleep_in_timeout, .until_ns = DUE_NS - BELAY_MS(1)));
    BELAY_CHECK(belay_spawn(&self->group, sleep_in_timeout, .until_ns = DUE_NS + BELAY_MS(1),
                            .status = -ETIMEDOUT));
    BE_LATE();
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_END;
}

/* Expects that the runtime has answered one cancel, in this time. */
static void expect_latency(int64_t ns)
{
    belay_metrics metrics;

    EXPECT_EQ(belay_metrics_read(belay_runtime_current(), 0, &metrics), 0);
    EXPECT_EQ(metrics.cancels[BELAY_BY_DEADLINE] + metrics.cancels[BELAY_BY_CALLER], 1);
    int64_t latency_ns = (int64_t)(metrics.cancel_seconds * 1e9) + 1; /* it may be rounded down */
    EXPECT_GE(latency_ns, ns);
    EXPECT_LT(latency_ns, ns + BELAY_US(1));
}

#define EXPECT_LATENCY(ns)                               \
    do {                                                 \
        int status;                                      \
        BELAY_OBSERVE(status, belay_join(&self->group)); \
        (void)status;                                    \
        expect_latency(ns);                              \
    } while (0)

EXPIRY_TEST(a_timeout_is_timed_from_its_deadline)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, time_out, .due_ns = DUE_NS));
    BE_LATE();
    EXPECT_LATENCY(LATE_NS);
    BELAY_END;
}

EXPIRY_TEST(a_deadline_that_is_moved_too_late_is_timed_from_when_it_was_due)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, sleeper, .until_ns = BELAY_FOREVER));
    BELAY_CHECK(belay_group_set_deadline(&self->group, DUE_NS));
    BE_LATE();
    BELAY_CHECK(belay_group_set_deadline(&self->group, BELAY_FOREVER));
    EXPECT_LATENCY(LATE_NS);
    BELAY_END;
}

struct sleep_within {
    belay_scope *scope;
};

BELAY_STATIC_TASK(sleep_within)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_within(self->scope, belay_sleep(BELAY_FOREVER)), -ETIMEDOUT);
    BELAY_END;
}

#define SPAWN_WITHIN_SCOPE()                       \
    self->scope = belay_scope_new();               \
    BELAY_DEFER(belay_scope_release(self->scope)); \
    BELAY_CHECK(belay_spawn(&self->group, sleep_within, .scope = self->scope))

EXPIRY_TEST(a_deadline_that_a_reader_notices_is_timed_from_when_it_was_due)
{
    BELAY_BEGIN;
    SPAWN_WITHIN_SCOPE();
    belay_scope_set_deadline(self->scope, DUE_NS);
    BE_LATE();
    EXPECT_EQ(belay_scope_reason(self->scope).cause, BELAY_BY_DEADLINE);
    EXPECT_LATENCY(LATE_NS);
    BELAY_END;
}

EXPIRY_TEST(a_deadline_in_the_past_is_timed_from_when_it_was_set)
{
    BELAY_BEGIN;
    SPAWN_WITHIN_SCOPE();
    BE_LATE();
    belay_scope_set_deadline(self->scope, DUE_NS);
    EXPECT_LATENCY(0);
    BELAY_END;
}

EXPIRY_TEST(a_trace_keeps_apart_the_cancels_of_one_deadline)
{
    BELAY_BEGIN;
    belay_trace(belay_runtime_current(), BELAY_TRACE_CANCELS);
    for (int i = 0; i < 2; i++)
        BELAY_CHECK(belay_spawn(&self->group, time_out, .due_ns = DUE_NS));
    BE_LATE();
    BELAY_AWAIT(belay_join(&self->group));
    {
        char text[4096] = "";
        FILE *out = fmemopen(text, sizeof text - 1, "w");

        EXPECT_EQ(belay_dump_cancels(belay_runtime_current(), out, BELAY_TEXT), 0);
        EXPECT_EQ(fclose(out), 0);
        EXPECT_CONTAINS(text, "by deadline: 1 hit, delivered in 7.0 ms, ended in 7.0 ms");
    }
    BELAY_END;
}
