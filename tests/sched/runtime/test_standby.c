/*
 * The standby's thread, on the real clock. balance/test_budget.c has what its checks achieve.
 */
#include "sched/ready/budget.h"
#include "tests/support/tasks.h"

static atomic_int long_turns;

static bool standby_sleeps(void)
{
    return belay_runtime_current()->standby.asleep;
}

/* Makes the worker's rounds count as close together, however slow the machine. */
static void hurry(struct belay__worker *worker)
{
    worker->unwatched.since_ns = belay_now() + TEST_HOUR;
}

struct short_turns_then_long {
    int unused;
};

BELAY_STATIC_TASK(short_turns_then_long)
{
    BELAY_BEGIN;
    while (standby_sleeps()) {
        hurry(belay__this_worker);
        BELAY_AWAIT(belay_yield());
    }
    BLOCK_UNTIL(belay__floor_of(belay__this_worker) == BELAY__FLOOR_OVERDUE);
    long_turns++;
    BELAY_END;
}

TEST_ON_WORKERS(it_ends_the_budget_of_a_long_turn_before_and_after_a_sleep)
{
    belay_runtime *runtime;

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(workers)), 0);
    for (int i = 1; i <= 3; i++) {
        EXPECT_EQ(belay_runtime_spawn(runtime, short_turns_then_long), 0);
        BLOCK_UNTIL(long_turns == i);
        BLOCK_UNTIL(runtime->standby.asleep);
    }
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}
