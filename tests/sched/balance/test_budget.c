/*
 * What ends a budget early. The clock stands still, so each test begins with the largest budget,
 * and counts the awaits that pass before a victim has ended. The tests play the standby's part.
 */
#include "sched/runtime/quiet.h"
#include "tests/support/manual_clock.h"

/* Each attempt begins at another point of the budget. */
enum { ATTEMPTS = 5 };

static struct test_tally tally;

static void *cancel_scope(void *scope)
{
    belay_scope_cancel(scope);
    return NULL;
}

struct park_within {
    belay_scope *scope;
};

BELAY_STATIC_TASK(park_within)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_within(self->scope, belay_call(test_park, .tally = &tally)), -ECANCELED);
    BELAY_END;
}

struct cancel_and_await {
    bool from_thread;
    belay_group group;
    belay_scope *scope;
    int ended;
};

BELAY_STATIC_TASK(cancel_and_await)
{
    BELAY_BEGIN;
    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    BELAY_CHECK(belay_spawn(&self->group, park_within, .scope = self->scope));
    BELAY_AWAIT(belay_call(test_pace));
    self->ended = tally.ended;
    if (self->from_thread)
        test_join_thread(test_start_thread(cancel_scope, self->scope));
    else
        cancel_scope(self->scope);
    EXPECT_EQ(tally.ended, self->ended);
    BELAY_AWAIT(belay_call(test_give));
    EXPECT_EQ(tally.ended, self->ended + 1);
    BELAY_END;
}

#define BUDGET_TEST(name) \
    struct name {         \
        int attempt;      \
    };                    \
    TEST_ON_MANUAL_CLOCK(name, 1)

BUDGET_TEST(a_task_gives_way_at_the_first_await_after_its_own_cancel)
{
    BELAY_BEGIN;
    for (; self->attempt < ATTEMPTS; self->attempt++)
        BELAY_AWAIT(belay_call(cancel_and_await));
    BELAY_END;
}

BUDGET_TEST(a_task_gives_way_at_the_first_await_after_another_threads_cancel)
{
    BELAY_BEGIN;
    for (; self->attempt < ATTEMPTS; self->attempt++)
        BELAY_AWAIT(belay_call(cancel_and_await, .from_thread = true));
    BELAY_END;
}

struct time_out {
    int64_t due_ns;
};

BELAY_STATIC_TASK(time_out)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout_at(self->due_ns, belay_call(test_park, .tally = &tally)),
                 -ETIMEDOUT);
    BELAY_END;
}

/* Steps of 100 us, with a deadline in the third, and a check when the standby would make one. */
struct take_long_steps {
    bool yields;
    belay_group group;
    int64_t due_ns, check_ns;
    int steps, ended;
};

BELAY_STATIC_TASK(take_long_steps)
{
    BELAY_BEGIN;
    self->due_ns = belay_now() + BELAY_US(210);
    BELAY_CHECK(belay_spawn(&self->group, time_out, .due_ns = self->due_ns));
    BELAY_AWAIT(belay_call(test_pace));
    self->ended = tally.ended;
    self->check_ns = belay__standby_check(belay_runtime_current(), belay_now());
    EXPECT_GT(self->check_ns, self->due_ns);
    EXPECT_LT(self->check_ns, self->due_ns + BELAY_US(50));
    for (; tally.ended == self->ended; self->steps++) {
        test_advance(BELAY_US(100));
        if (belay_now() >= self->check_ns)
            self->check_ns = belay__standby_check(belay_runtime_current(), belay_now());
        if (self->yields)
            BELAY_AWAIT(belay_yield());
        else
            BELAY_AWAIT(belay_call(test_give));
    }
    EXPECT_EQ(self->steps, 3);
    BELAY_END;
}

BUDGET_TEST(a_deadline_waits_for_one_long_turn_after_many_short_ones)
{
    BELAY_BEGIN;
    for (; self->attempt < 2 * ATTEMPTS; self->attempt++)
        BELAY_AWAIT(belay_call(take_long_steps, .yields = self->attempt % 2));
    BELAY_END;
}

static int budget_left(void)
{
    return belay__this_worker->await.belay__budget;
}

BUDGET_TEST(an_overdue_budget_starts_again_from_one_unit)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(test_pace));
    belay__standby_check(belay_runtime_current(), belay_now());
    BELAY_AWAIT(belay_yield());
    EXPECT_GT(budget_left(), 1);
    test_advance(BELAY_US(40));
    belay__standby_check(belay_runtime_current(), belay_now());
    BELAY_AWAIT(belay_yield());
    EXPECT_EQ(budget_left(), 1);
    BELAY_END;
}

static struct test_gate gate = {.lock = PTHREAD_MUTEX_INITIALIZER};
static pthread_t thread;

static void *fall_asleep_and_open_gate(void *argument)
{
    belay_runtime *runtime = argument;

    BLOCK_UNTIL(belay__sleep_if_idle(runtime, &runtime->standby.asleep));
    test_gate_open(&gate);
    return NULL;
}

BUDGET_TEST(budgets_are_of_one_unit_while_the_standby_sleeps)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(test_pace));
    thread = test_start_thread(fall_asleep_and_open_gate, belay_runtime_current());
    BELAY_AWAIT(test_gate_pass(&gate));
    test_join_thread(thread);
    for (; self->attempt < ATTEMPTS; self->attempt++) {
        EXPECT_EQ(budget_left(), 1);
        BELAY_AWAIT(belay_yield());
    }
    EXPECT(belay_runtime_current()->standby.asleep);
    BELAY_END;
}
