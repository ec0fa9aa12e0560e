/*
 * Timeouts, deadlines and sleeps.
 */
#include "tests/support/tasks.h"

static struct test_tally tally;

struct sleep_under {
    int64_t timeout_ns;
    int *seen;
};

BELAY_STATIC_TASK(sleep_under)
{
    BELAY_BEGIN;
    BELAY_CATCH(*self->seen, belay_timeout(self->timeout_ns, belay_sleep(BELAY_FOREVER)));
    BELAY_AWAIT(belay_yield());
    BELAY_END;
}

struct the_earlier_of_nested_deadlines_absorbs {
    int64_t start_ns;
    int seen;
};

TEST_TASK(the_earlier_of_nested_deadlines_absorbs)
{
    BELAY_BEGIN;
    self->start_ns = belay_now();
    EXPECT_AWAIT(belay_timeout(BELAY_MS(5), belay_call(sleep_under, .timeout_ns = TEST_HOUR,
                                                       .seen = &self->seen)),
                 -ETIMEDOUT);
    EXPECT_GE(belay_now() - self->start_ns, BELAY_MS(5));
    EXPECT_EQ(self->seen, 0);
    EXPECT_AWAIT(belay_timeout(TEST_HOUR, belay_call(sleep_under, .timeout_ns = BELAY_MS(5),
                                                     .seen = &self->seen)),
                 0);
    EXPECT_EQ(self->seen, -ETIMEDOUT);
    BELAY_END;
}

struct a_deadline_can_be_moved {
    belay_scope *scope;
    int64_t first_ns;
};

TEST_TASK(a_deadline_can_be_moved)
{
    BELAY_BEGIN;
    /* A machine that stalls between the two calls lets the first deadline pass, rightly. */
    do {
        belay_scope_release(self->scope);
        self->scope = belay_scope_new();
        self->first_ns = belay_now() + BELAY_MS(5);
        belay_scope_set_deadline(self->scope, self->first_ns);
        belay_scope_set_deadline(self->scope, self->first_ns + 2 * TEST_HOUR);
    } while (belay_now() >= self->first_ns);
    BELAY_DEFER(belay_scope_release(self->scope));
    BELAY_CHECK(belay_scope_spawn(self->scope, test_park, .tally = &tally));
    AWAIT_UNTIL(tally.parked);
    BELAY_AWAIT(belay_sleep_until(self->first_ns + BELAY_MS(2)));
    belay_scope_set_deadline(self->scope, self->first_ns + 3 * TEST_HOUR);
    belay_scope_set_deadline(self->scope, self->first_ns + TEST_HOUR);
    belay_scope_set_deadline(self->scope, BELAY_FOREVER);
    EXPECT(!belay_scope_is_cancelled(self->scope));

    belay_scope_set_deadline(self->scope, belay_now() - 1);
    belay_scope_set_deadline(self->scope, BELAY_FOREVER);
    EXPECT_EQ(belay_scope_reason(self->scope).cause, BELAY_BY_DEADLINE);
    AWAIT_UNTIL(tally.ended);
    EXPECT_EQ(tally.cause, BELAY_BY_DEADLINE);
    BELAY_END;
}

struct a_group_deadline_times_out_the_join {
    belay_group group;
    int64_t deadline_ns;
};

TEST_TASK(a_group_deadline_times_out_the_join)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_set_deadline(&self->group, belay_now() + TEST_HOUR));
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
    AWAIT_UNTIL(tally.parked);
    self->deadline_ns = belay_now() + BELAY_MS(2);
    BELAY_CHECK(belay_group_set_deadline(&self->group, self->deadline_ns));
    EXPECT_AWAIT(belay_join(&self->group), -ETIMEDOUT);
    EXPECT_GE(belay_now(), self->deadline_ns);

    /* One that stopped nobody is no failure. */
    BELAY_CHECK(belay_group_set_deadline(&self->group, 0));
    BELAY_CHECK(belay_spawn(&self->group, test_give));
    EXPECT_AWAIT(belay_join(&self->group), 0);
    BELAY_END;
}

struct run_to_checkpoint {
    int *runs;
};

BELAY_STATIC_TASK(run_to_checkpoint)
{
    BELAY_BEGIN;
    ++*self->runs;
    EXPECT_EQ(belay_cancel_reason().cause, BELAY_BY_DEADLINE);
    BELAY_CHECKPOINT;
    FAIL("it passed its checkpoint");
    BELAY_END;
}

struct a_deadline_in_the_past_cancels_at_the_first_checkpoint {
    int runs;
};

TEST_TASK(a_deadline_in_the_past_cancels_at_the_first_checkpoint)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(0, belay_call(run_to_checkpoint, .runs = &self->runs)), -ETIMEDOUT);
    EXPECT_AWAIT(belay_timeout(INT64_MIN, belay_call(run_to_checkpoint, .runs = &self->runs)),
                 -ETIMEDOUT);
    EXPECT_AWAIT(belay_timeout_at(belay_now(), belay_call(run_to_checkpoint, .runs = &self->runs)),
                 -ETIMEDOUT);
    EXPECT_EQ(self->runs, 3);
    EXPECT_AWAIT(belay_timeout(0, belay_yield()), -ETIMEDOUT);
    EXPECT_AWAIT(belay_timeout(0, belay_sleep(0)), -ETIMEDOUT);
    EXPECT_AWAIT(belay_timeout(0, belay_call(test_give, .status = 5)), 5);
    EXPECT_AWAIT(belay_timeout(BELAY_FOREVER, belay_yield()), 0);
    BELAY_END;
}

struct expect_deadline {
    int64_t wanted_ns;
};

BELAY_STATIC_TASK(expect_deadline)
{
    BELAY_BEGIN;
    EXPECT_EQ(belay_deadline(), self->wanted_ns);
    BELAY_END;
}

struct the_effective_deadline_is_the_earliest_that_can_cancel {
    int64_t soon_ns;
    int64_t late_ns;
    belay_scope *scope;
    belay_group group;
};

#define UNDER_LATE(wanted) \
    belay_timeout_at(self->late_ns, belay_call(expect_deadline, .wanted_ns = wanted))

TEST_TASK(the_effective_deadline_is_the_earliest_that_can_cancel)
{
    BELAY_BEGIN;
    self->soon_ns = belay_now() + TEST_HOUR;
    self->late_ns = self->soon_ns + TEST_HOUR;
    EXPECT_EQ(belay_deadline(), BELAY_FOREVER);
    BELAY_AWAIT(belay_timeout_at(self->soon_ns, UNDER_LATE(self->soon_ns)));
    BELAY_AWAIT(belay_timeout(0, UNDER_LATE(0)));
    BELAY_AWAIT(belay_timeout_at(self->soon_ns, belay_shield(UNDER_LATE(self->late_ns))));
    BELAY_AWAIT(belay_timeout(0, belay_shield(UNDER_LATE(self->late_ns))));

    self->scope = belay_scope_detached();
    BELAY_DEFER(belay_scope_release(self->scope));
    belay_scope_set_deadline(self->scope, self->soon_ns);
    BELAY_AWAIT(belay_within(self->scope, UNDER_LATE(self->soon_ns)));

    BELAY_CHECK(belay_group_set_deadline(&self->group, self->soon_ns));
    BELAY_CHECK(belay_spawn(&self->group, expect_deadline, .wanted_ns = self->soon_ns));
    BELAY_END;
}

/* Each level can be reached from the next in two ways, and in none directly. */
struct ladder {
    int depth;
    int64_t wanted_ns;
    belay_scope *left;
    belay_scope *right;
};

BELAY_STATIC_TASK(ladder)
{
    BELAY_BEGIN;
    if (!self->depth) {
        EXPECT_EQ(belay_deadline(), self->wanted_ns);
        BELAY_RETURN(0);
    }
    self->left = belay_scope_new();
    self->right = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->left); belay_scope_release(self->right));
    BELAY_AWAIT(belay_shield(belay_within(
        self->left, belay_within(self->right, belay_call(ladder, .depth = self->depth - 1,
                                                         .wanted_ns = self->wanted_ns)))));
    BELAY_END;
}

struct climb_ladder {
    int64_t deadline_ns;
};

BELAY_STATIC_TASK(climb_ladder)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_timeout_at(
        self->deadline_ns, belay_call(ladder, .depth = 20000, .wanted_ns = self->deadline_ns)));
    BELAY_END;
}

TEST(the_effective_deadline_is_found_through_any_depth_of_handles)
{
    belay_config config = {.workers = 1, .stack_bytes = 128 * 1024};

    EXPECT_EQ(belay_run(&config, climb_ladder, .deadline_ns = belay_now() + TEST_HOUR), 0);
}

struct time_out {
    int unused;
};

BELAY_STATIC_TASK(time_out)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_timeout(BELAY_MS(1), belay_sleep(BELAY_FOREVER)));
    BELAY_END;
}

struct a_timeout_passed_up_is_a_failure {
    belay_group group;
};

TEST_TASK(a_timeout_passed_up_is_a_failure)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
    BELAY_CHECK(belay_spawn(&self->group, time_out));
    EXPECT_AWAIT(belay_join(&self->group), -ETIMEDOUT);
    EXPECT_EQ(tally.cause, BELAY_BY_FAILURE);
    EXPECT_EQ(tally.code, -ETIMEDOUT);
    BELAY_END;
}

struct a_sleep_after_a_long_computation_is_not_cut_short {
    int64_t start_ns;
};

TEST_TASK(a_sleep_after_a_long_computation_is_not_cut_short)
{
    BELAY_BEGIN;
    test_compute(BELAY_MS(40));
    self->start_ns = belay_now();
    BELAY_AWAIT(belay_sleep(BELAY_MS(20)));
    EXPECT_GE(belay_now() - self->start_ns, BELAY_MS(20));
    BELAY_END;
}

struct check_timer {
    int64_t ns;
    int64_t due_ns;
};

BELAY_STATIC_TASK(check_timer)
{
    BELAY_BEGIN;
    self->due_ns = belay_now() + self->ns;
    if (self->ns % 3 == 0)
        BELAY_AWAIT(belay_sleep(self->ns));
    else if (self->ns % 3 == 1)
        BELAY_AWAIT(belay_sleep_until(self->due_ns));
    else
        EXPECT_AWAIT(belay_timeout(self->ns, belay_sleep(BELAY_FOREVER)), -ETIMEDOUT);
    EXPECT_GE(belay_now(), self->due_ns);
    BELAY_END;
}

struct no_timer_fires_early {
    belay_group group;
};

TEST_TASK(no_timer_fires_early)
{
    BELAY_BEGIN;
    for (int i = 0; i < 5000; i++)
        BELAY_CHECK(belay_spawn(&self->group, check_timer,
                                .ns = (int64_t)test_random_below(BELAY_MS(40)) >> i % 12));
    BELAY_END;
}

enum loop { POLLS, CHECKPOINTS, CALLS, READY_AWAITS, LOOPS };

struct check_once {
    int unused;
};

BELAY_STATIC_TASK(check_once)
{
    BELAY_BEGIN;
    BELAY_CHECKPOINT;
    BELAY_END;
}

struct never_suspend {
    enum loop loop;
    struct test_gate gate;
};

BELAY_STATIC_TASK(never_suspend)
{
    BELAY_BEGIN;
    self->gate = TEST_GATE_INIT;
    self->gate.passes = SIZE_MAX;
    while (self->loop == POLLS && !belay_is_cancelled())
        ;
    while (self->loop == CHECKPOINTS)
        BELAY_CHECKPOINT;
    while (self->loop == CALLS)
        BELAY_AWAIT(belay_call(check_once));
    while (self->loop == READY_AWAITS)
        BELAY_AWAIT(test_gate_pass(&self->gate));
    BELAY_RETURN(BELAY_CANCELLED);
    BELAY_END;
}

struct a_deadline_reaches_a_loop_that_never_suspends {
    enum loop loop;
    belay_group group;
};

TEST_TASK(a_deadline_reaches_a_loop_that_never_suspends)
{
    BELAY_BEGIN;
    for (; self->loop < LOOPS; self->loop++) {
        EXPECT_AWAIT(belay_timeout(BELAY_MS(2), belay_call(never_suspend, .loop = self->loop)),
                     -ETIMEDOUT);

        BELAY_CHECK(belay_group_set_deadline(&self->group, belay_now() + BELAY_MS(2)));
        for (unsigned i = 0; i < belay_worker_count(); i++)
            BELAY_CHECK(belay_spawn_on(&self->group, i, never_suspend, .loop = self->loop));
        EXPECT_AWAIT(belay_join(&self->group), -ETIMEDOUT);
    }
    BELAY_END;
}
