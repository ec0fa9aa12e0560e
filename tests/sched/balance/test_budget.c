/*
 * What ends a budget early. The clock stands still, so each test begins with the largest budget,
 * and counts the awaits that pass before a victim has ended.
 */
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
