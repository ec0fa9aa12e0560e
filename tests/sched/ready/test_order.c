/*
 * Which task runs next. The clock stands still, so the order is exact: each task adds its letter
 * to a trail.
 */
#include "tests/support/manual_clock.h"

static char trail[16];
static struct test_gate gates[2] = {{.lock = PTHREAD_MUTEX_INITIALIZER},
                                    {.lock = PTHREAD_MUTEX_INITIALIZER}};

static void note(char letter)
{
    EXPECT_LT(strlen(trail), sizeof trail - 1);
    trail[strlen(trail)] = letter;
}

/* Does what is set, in this order, and notes its letter however it ends. */
struct actor {
    char letter;
    struct test_gate *opens;
    belay_group *cancels;
    belay_group *spawns_x_in;
    bool yields;
    struct test_gate *passes;
    bool sleeps;
};

BELAY_STATIC_TASK(actor)
{
    BELAY_BEGIN;
    BELAY_DEFER(note(self->letter));
    if (self->opens)
        test_gate_open(self->opens);
    if (self->cancels)
        belay_group_cancel(self->cancels);
    if (self->spawns_x_in)
        BELAY_CHECK(belay_spawn(self->spawns_x_in, actor, .letter = 'x'));
    if (self->yields)
        BELAY_AWAIT(belay_yield());
    if (self->passes)
        BELAY_AWAIT(test_gate_pass(self->passes));
    if (self->sleeps)
        BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

#define SPAWN(group, ...) BELAY_CHECK(belay_spawn(&self->group, actor, .letter = __VA_ARGS__))

/* A yield comes last, so everything else that was ready has run by then. */
#define EXPECT_TRAIL(wanted)          \
    do {                              \
        BELAY_AWAIT(belay_yield());   \
        EXPECT_STR_EQ(trail, wanted); \
    } while (0)

#define ORDER_TEST(name)     \
    struct name {            \
        belay_group victims; \
        belay_group group;   \
        belay_group others;  \
        int count;           \
    };                       \
    TEST_ON_MANUAL_CLOCK(name, 1)

ORDER_TEST(spawns_run_newest_first)
{
    BELAY_BEGIN;
    SPAWN(group, 'a');
    SPAWN(group, 'b');
    SPAWN(group, 'c');
    EXPECT_TRAIL("cba");
    BELAY_END;
}

ORDER_TEST(wakes_run_oldest_first_and_after_spawns)
{
    BELAY_BEGIN;
    SPAWN(group, 'a', .passes = &gates[0]);
    SPAWN(group, 'b', .passes = &gates[1]);
    EXPECT_TRAIL("");
    test_gate_open(&gates[0]);
    test_gate_open(&gates[1]);
    SPAWN(group, 's');
    EXPECT_TRAIL("sab");
    BELAY_END;
}

ORDER_TEST(a_wake_overtakes_a_yield)
{
    BELAY_BEGIN;
    SPAWN(group, 'o', .opens = &gates[0]);
    SPAWN(group, 'w', .passes = &gates[0]);
    EXPECT_TRAIL("ow");
    BELAY_END;
}

ORDER_TEST(a_joiner_runs_before_other_spawns)
{
    BELAY_BEGIN;
    SPAWN(group, 'c', .spawns_x_in = &self->others);
    SPAWN(others, 'o'); /* next in line, so the join suspends */
    BELAY_AWAIT(belay_join(&self->group));
    note('j');
    EXPECT_TRAIL("ocjx");
    BELAY_END;
}

/* Runs after the operation has begun, and before its task can suspend. */
static belay_op then_note(belay_op op, char letter)
{
    note(letter);
    return op;
}

ORDER_TEST(a_join_runs_its_children_inline)
{
    BELAY_BEGIN;
    SPAWN(others, 'o');
    SPAWN(group, 'a');
    SPAWN(group, 'b');
    BELAY_AWAIT(then_note(belay_join(&self->group), 'j'));
    EXPECT_TRAIL("bajo");
    BELAY_END;
}

ORDER_TEST(a_cancelled_sleeper_runs_first)
{
    BELAY_BEGIN;
    SPAWN(victims, 'v', .sleeps = true);
    SPAWN(group, 'w', .passes = &gates[0]);
    EXPECT_TRAIL("");
    test_gate_open(&gates[0]);
    SPAWN(group, 'a');
    belay_group_cancel(&self->victims);
    SPAWN(group, 'b');
    EXPECT_TRAIL("vbaw");
    BELAY_END;
}

ORDER_TEST(a_queued_victim_overtakes_the_queue)
{
    BELAY_BEGIN;
    SPAWN(victims, 'v', .passes = &gates[0]);
    SPAWN(victims, 'v', .yields = true);
    EXPECT_TRAIL("");
    test_gate_open(&gates[0]);
    SPAWN(victims, 'v');
    /* One victim has yielded, one has been woken and one has not started. */
    SPAWN(group, 'a');
    belay_group_cancel(&self->victims);
    EXPECT_TRAIL("vvva");
    BELAY_END;
}

struct clean_up_at_gate {
    int unused;
};

BELAY_STATIC_TASK(clean_up_at_gate)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_sleep(BELAY_FOREVER), BELAY_CANCELLED);
    BELAY_AWAIT(belay_shield(belay_call(actor, .letter = 'v', .passes = &gates[0])));
    BELAY_END;
}

ORDER_TEST(a_wake_during_cleanup_is_urgent)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->victims, clean_up_at_gate));
    belay_group_cancel(&self->victims);
    EXPECT_TRAIL("");
    SPAWN(group, 'a');
    test_gate_open(&gates[0]);
    EXPECT_TRAIL("va");
    BELAY_END;
}

ORDER_TEST(a_spawn_in_a_cancelled_group_is_urgent)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->victims));
    belay_group_cancel(&self->victims);
    SPAWN(victims, 'v');
    SPAWN(group, 'a');
    EXPECT_TRAIL("va");
    BELAY_END;
}

ORDER_TEST(the_joiner_of_a_cancelled_group_runs_before_other_victims)
{
    BELAY_BEGIN;
    SPAWN(victims, 'v', .sleeps = true);
    SPAWN(others, 'o', .sleeps = true);
    EXPECT_TRAIL("");
    belay_group_cancel(&self->victims);
    belay_group_cancel(&self->others);
    BELAY_AWAIT(belay_join(&self->victims));
    EXPECT_STR_EQ(trail, "v");
    BELAY_END;
}

ORDER_TEST(a_task_that_never_waits_gives_way_to_a_victim)
{
    BELAY_BEGIN;
    SPAWN(victims, 'v', .sleeps = true);
    EXPECT_TRAIL("");
    belay_group_cancel(&self->victims);
    for (; self->count < TEST_MAINTAINED; self->count++)
        BELAY_AWAIT(belay_call(test_give));
    EXPECT_STR_EQ(trail, "v");
    BELAY_END;
}

ORDER_TEST(an_inline_join_gives_way_to_a_victim)
{
    BELAY_BEGIN;
    SPAWN(victims, 'v', .sleeps = true);
    BELAY_AWAIT(belay_call(test_pace));
    SPAWN(group, 'a');
    SPAWN(group, 'b');
    SPAWN(group, 'c', .cancels = &self->victims);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_STR_EQ(trail, "cvba");
    BELAY_END;
}

ORDER_TEST(a_joiner_gives_way_to_the_victim_of_its_last_child)
{
    BELAY_BEGIN;
    SPAWN(victims, 'v', .sleeps = true);
    BELAY_AWAIT(belay_call(test_pace));
    SPAWN(group, 'c', .cancels = &self->victims);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_STR_EQ(trail, "cv");
    BELAY_END;
}

enum { CROWD = 1000 };
static struct test_tally crowd;

ORDER_TEST(a_small_cancel_does_not_wait_for_a_large_one)
{
    BELAY_BEGIN;
    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(belay_spawn(&self->others, test_park, .tally = &crowd));
    SPAWN(victims, 'v', .sleeps = true);
    EXPECT_TRAIL("");
    belay_group_cancel(&self->others);
    belay_group_cancel(&self->victims);
    BELAY_AWAIT(belay_join(&self->victims));
    EXPECT_LT(crowd.ended, CROWD / 10);
    BELAY_END;
}

/* Notes its letter as its wait is cancelled, and the capital once it has absorbed that. */
struct absorber {
    char letter;
    belay_scope *scope;
};

BELAY_STATIC_TASK(absorber)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(
        belay_within(self->scope, belay_call(actor, .letter = self->letter, .sleeps = true)),
        -ETIMEDOUT);
    note((char)(self->letter - 'a' + 'A'));
    BELAY_END;
}

static belay_scope *shared;

ORDER_TEST(what_follows_a_timeout_waits_for_other_victims)
{
    BELAY_BEGIN;
    shared = belay_scope_new();
    BELAY_DEFER(belay_scope_release(shared));
    for (const char *letter = "abc"; *letter; letter++)
        BELAY_CHECK(belay_spawn(&self->victims, absorber, .letter = *letter, .scope = shared));
    EXPECT_TRAIL("");
    SPAWN(group, 'x');
    belay_scope_set_deadline(shared, belay_now());
    /* The last has nobody to wait for, and the others still come before other ordinary work. */
    EXPECT_TRAIL("abcCABx");
    BELAY_END;
}

static atomic_bool holding, released;

struct hold_worker {
    int unused;
};

BELAY_STATIC_TASK(hold_worker)
{
    BELAY_BEGIN;
    holding = true;
    BLOCK_UNTIL(released);
    BELAY_END;
}

struct spawns_from_another_worker_run_oldest_first {
    belay_group group;
};

TEST_ON_MANUAL_CLOCK(spawns_from_another_worker_run_oldest_first, 2)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, 1, hold_worker));
    BLOCK_UNTIL(holding);
    for (const char *letter = "abc"; *letter; letter++)
        BELAY_CHECK(belay_spawn_on(&self->group, 1, actor, .letter = *letter));
    released = true;
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_STR_EQ(trail, "abc");
    BELAY_END;
}
