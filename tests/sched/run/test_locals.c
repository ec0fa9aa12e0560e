/*
 * Task-local values.
 */
#include "tests/support/tasks.h"

static void count_destruction(void *value)
{
    ++*(atomic_int *)value;
}

static const belay_local counted = {count_destruction};
static const belay_local plain = {NULL};
static atomic_int first, second;

struct replace_value {
    struct test_gate *gate;
};

BELAY_STATIC_TASK(replace_value)
{
    BELAY_BEGIN;
    BELAY_AWAIT(test_gate_pass(self->gate));
    EXPECT_EQ(belay_local_get(&counted), &first);
    EXPECT_STR_EQ(belay_local_get(&plain), "request");
    EXPECT_EQ(first, 0);
    BELAY_CHECK(belay_local_set(&plain, "mine"));
    BELAY_END;
}

struct share_values {
    struct test_gate gate;
    belay_group group;
};

BELAY_STATIC_TASK(share_values)
{
    BELAY_BEGIN;
    self->gate = TEST_GATE_INIT;
    EXPECT_EQ(belay_local_get(&counted), NULL);
    BELAY_CHECK(belay_local_set(&counted, &first));
    BELAY_CHECK(belay_local_set(&counted, &first));
    BELAY_CHECK(belay_local_set(&plain, "request"));
    for (int i = 0; i < 100; i++)
        BELAY_CHECK(belay_spawn(&self->group, replace_value, .gate = &self->gate));

    BELAY_CHECK(belay_local_set(&counted, &second));
    for (int i = 0; i < 100; i++)
        test_gate_open(&self->gate);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(first, 1);
    EXPECT_EQ(second, 0);
    EXPECT_STR_EQ(belay_local_get(&plain), "request");
    BELAY_END;
}

TEST_ON_WORKERS(a_child_keeps_the_values_that_it_was_spawned_with)
{
    TEST_RUN(share_values);
    EXPECT_EQ(first, 1);
    EXPECT_EQ(second, 1);
}

struct clearing_a_value_destroys_it_and_nothing_else {
    int unused;
};

TEST_TASK(clearing_a_value_destroys_it_and_nothing_else)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_local_set(&counted, &first));
    BELAY_CHECK(belay_local_set(&counted, NULL));
    EXPECT_EQ(belay_local_get(&counted), NULL);
    EXPECT_EQ(first, 1);
    BELAY_END;
}

TEST(there_are_no_values_outside_a_task)
{
    EXPECT_EQ(belay_local_set(&counted, &first), -EPERM);
    EXPECT_EQ(belay_local_get(&counted), NULL);
    EXPECT_EQ(first, 0);
}
