/*
 * How a cancel travels through the tree of scopes, and who absorbs it.
 */
#include "tests/support/tasks.h"

static struct test_tally tally;

struct ignore_cancel {
    belay_scope *scope;
    struct test_gate gate;
};

BELAY_STATIC_TASK(ignore_cancel)
{
    BELAY_BEGIN;
    self->gate = TEST_GATE_INIT;
    belay_scope_cancel_with(self->scope, .code = 1);
    EXPECT_AWAIT(belay_sleep(BELAY_FOREVER), BELAY_CANCELLED);
    belay_scope_cancel_with(self->scope, .code = 2);
    EXPECT_AWAIT(belay_sleep(BELAY_FOREVER), BELAY_CANCELLED);
    EXPECT_AWAIT(belay_yield(), BELAY_CANCELLED);
    EXPECT_AWAIT(test_gate_pass(&self->gate), BELAY_CANCELLED);
    EXPECT_EQ(belay_cancel_reason().cause, BELAY_BY_CALLER);
    EXPECT_EQ(belay_cancel_reason().code, 1);
    BELAY_RETURN(7);
    BELAY_END;
}

struct a_cancelled_scope_stays_cancelled {
    belay_scope *scope;
};

TEST_TASK(a_cancelled_scope_stays_cancelled)
{
    BELAY_BEGIN;
    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    EXPECT_AWAIT(belay_within(self->scope, belay_call(ignore_cancel, .scope = self->scope)), 7);
    BELAY_END;
}

enum { FANOUT = 3, LEVELS = 3, BRANCHES = 1 + 3 + 9 + 27 };

static belay_scope *branch_scopes[BRANCHES];
static atomic_int branch_count;

struct branch {
    int levels;
    belay_group children;
};

BELAY_STATIC_TASK(branch)
{
    BELAY_BEGIN;
    branch_scopes[branch_count++] = belay_scope_new();
    for (unsigned i = 0; self->levels > 0 && i < FANOUT; i++)
        BELAY_CHECK(belay_spawn_on(&self->children, (self->levels + i) % belay_worker_count(),
                                   branch, .levels = self->levels - 1));
    BELAY_AWAIT(belay_timeout(TEST_HOUR, belay_call(test_park, .tally = &tally)));
    BELAY_END;
}

struct a_cancel_travels_down_only {
    belay_group a;
    belay_group b;
    struct test_tally beside;
};

TEST_TASK(a_cancel_travels_down_only)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->a, branch, .levels = LEVELS));
    BELAY_CHECK(belay_spawn(&self->b, test_park, .tally = &self->beside));
    AWAIT_UNTIL(tally.parked == BRANCHES);

    belay_group_cancel_with(&self->a, .code = 42);
    for (int i = 0; i < BRANCHES; i++) {
        EXPECT_EQ(belay_scope_reason(branch_scopes[i]).cause, BELAY_BY_CALLER);
        EXPECT_EQ(belay_scope_reason(branch_scopes[i]).code, 42);
        belay_scope_release(branch_scopes[i]);
    }
    EXPECT_AWAIT(belay_join(&self->a), 0);
    EXPECT_EQ(tally.cancelled, BRANCHES);
    EXPECT_EQ(tally.code, 42);

    BELAY_CHECK(belay_spawn(&self->a, test_park, .tally = &self->beside));
    AWAIT_UNTIL(self->beside.parked == 2);
    EXPECT_AWAIT(belay_sleep(BELAY_MS(1)), 0);
    EXPECT_EQ(self->beside.cancelled, 0);
    belay_group_cancel(&self->a);
    belay_group_cancel(&self->b);
    BELAY_END;
}

enum checks { NO_CHECKS, QUERY, CHECKPOINT };
static atomic_bool computing, cancel_returned;

struct compute {
    enum checks checks;
    bool *reached_wait;
};

BELAY_STATIC_TASK(compute)
{
    BELAY_BEGIN;
    EXPECT(!belay_is_cancelled());
    computing = true;
    if (self->checks == NO_CHECKS)
        BLOCK_UNTIL(cancel_returned);
    if (self->checks == QUERY)
        BLOCK_UNTIL(belay_is_cancelled());
    while (self->checks == CHECKPOINT)
        BELAY_CHECKPOINT;
    *self->reached_wait = true;
    EXPECT_EQ(belay_checkpoint(), BELAY_CANCELLED);
    BELAY_AWAIT(belay_yield());
    FAIL("the wait did not report the cancel");
    BELAY_END;
}

static void *cancel_computation(void *scope)
{
    BLOCK_UNTIL(computing);
    belay_scope_cancel(scope);
    cancel_returned = true;
    return NULL;
}

struct running_code_is_not_interrupted {
    enum checks checks;
    belay_scope *scope;
    pthread_t thread;
    bool reached_wait;
};

TEST_TASK(running_code_is_not_interrupted)
{
    BELAY_BEGIN;
    for (; self->checks <= CHECKPOINT; self->checks++) {
        computing = cancel_returned = self->reached_wait = false;
        self->scope = belay_scope_new();
        self->thread = test_start_thread(cancel_computation, self->scope);
        EXPECT_AWAIT(belay_within(self->scope, belay_call(compute, .checks = self->checks,
                                                          .reached_wait = &self->reached_wait)),
                     -ECANCELED);
        EXPECT_EQ(self->reached_wait, self->checks != CHECKPOINT);
        test_join_thread(self->thread);
        belay_scope_release(self->scope);
    }
    BELAY_END;
}

struct cancel_and_leave {
    belay_scope *scope;
};

BELAY_STATIC_TASK(cancel_and_leave)
{
    BELAY_BEGIN;
    belay_scope_cancel(self->scope);
    BELAY_END;
}

struct a_cancel_that_meets_no_checkpoint_is_not_delivered {
    belay_scope *scope;
};

TEST_TASK(a_cancel_that_meets_no_checkpoint_is_not_delivered)
{
    BELAY_BEGIN;
    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    EXPECT_AWAIT(belay_within(self->scope, belay_call(cancel_and_leave, .scope = self->scope)), 0);
    EXPECT_AWAIT(belay_sleep(BELAY_MS(1)), 0);
    EXPECT(belay_scope_is_cancelled(self->scope));
    EXPECT(!belay_scope_has_interrupted(self->scope));
    BELAY_END;
}

static belay_scope *nested[3];
static int carried_on[3];

struct nest {
    int level;
    int status;
};

BELAY_STATIC_TASK(nest)
{
    BELAY_BEGIN;
    if (self->level == 3) {
        belay_scope_cancel(nested[2]);
        belay_scope_cancel(nested[1]);
        BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    }
    nested[self->level] = belay_scope_new();
    BELAY_CATCH(self->status,
                belay_within(nested[self->level], belay_call(nest, .level = self->level + 1)));
    carried_on[self->level] = self->status;
    BELAY_AWAIT(belay_yield());
    BELAY_RETURN(self->level);
    BELAY_END;
}

TEST_ON_WORKERS(the_outermost_cancelled_scope_absorbs)
{
    TEST_RUN(nest);
    EXPECT_EQ(carried_on[2], 0);
    EXPECT_EQ(carried_on[1], -ECANCELED);
    EXPECT_EQ(carried_on[0], 1);
    for (int i = 0; i < 3; i++) {
        EXPECT_EQ(belay_scope_has_interrupted(nested[i]), i == 1);
        belay_scope_release(nested[i]);
    }
}

/* Opens every kind of scope in turn, and parks at the bottom. */
struct burrow {
    int depth;
    belay_scope *scope;
    belay_group group;
};

BELAY_STATIC_TASK(burrow)
{
    BELAY_BEGIN;
    if (self->depth == 0) {
        BELAY_AWAIT(belay_call(test_park, .tally = &tally));
    } else if (self->depth % 3 == 0) {
        BELAY_CHECK(belay_spawn(&self->group, burrow, .depth = self->depth - 1));
        BELAY_AWAIT(belay_join(&self->group));
    } else if (self->depth % 3 == 1) {
        BELAY_AWAIT(belay_timeout(TEST_HOUR, belay_call(burrow, .depth = self->depth - 1)));
    } else {
        self->scope = belay_scope_new();
        BELAY_DEFER(belay_scope_release(self->scope));
        BELAY_AWAIT(belay_within(self->scope, belay_call(burrow, .depth = self->depth - 1)));
    }
    FAIL("a level carried on");
    BELAY_END;
}

struct a_scope_made_under_a_cancelled_one_is_cancelled {
    belay_group group;
};

TEST_TASK(a_scope_made_under_a_cancelled_one_is_cancelled)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group));
    belay_group_cancel_with(&self->group, .code = 9);
    BELAY_CHECK(belay_spawn(&self->group, burrow, .depth = 6));
    EXPECT_AWAIT(belay_join(&self->group), 0);
    EXPECT_EQ(tally.cancelled, 1);
    EXPECT_EQ(tally.code, 9);
    BELAY_END;
}

enum { BURROWS = 4 };

struct burrow_everywhere {
    belay_group group;
};

BELAY_STATIC_TASK(burrow_everywhere)
{
    BELAY_BEGIN;
    for (unsigned i = 0; i < BURROWS; i++)
        BELAY_CHECK(belay_spawn(&self->group, burrow, .depth = (int)test_random_below(7)));
    BELAY_END;
}

enum { RACERS = 16 };

/* The workers are meant to go on opening scopes meanwhile, so these hand over without a wake. */
static _Atomic(belay_scope *) to_cancel[RACERS];
static atomic_bool rounds_over;

static void *cancel_each(void *unused)
{
    for (; !rounds_over; test_nap(1)) {
        for (int i = 0; i < RACERS; i++) {
            belay_scope *scope = atomic_exchange(&to_cancel[i], NULL);

            if (scope)
                belay_scope_cancel(scope);
            belay_scope_release(scope);
        }
    }
    return unused;
}

struct race_canceller {
    int index;
    int rounds;
    belay_scope *scope;
};

BELAY_STATIC_TASK(race_canceller)
{
    BELAY_BEGIN;
    while (self->rounds-- > 0) {
        self->scope = belay_scope_new();
        to_cancel[self->index] = belay_scope_retain(self->scope);
        EXPECT_AWAIT(belay_within(self->scope, belay_call(burrow_everywhere)), -ECANCELED);
        belay_scope_release(self->scope);
    }
    BELAY_END;
}

struct start_racers {
    belay_group group;
};

BELAY_STATIC_TASK(start_racers)
{
    BELAY_BEGIN;
    for (int i = 0; i < RACERS; i++)
        BELAY_CHECK(
            belay_spawn(&self->group, race_canceller, .index = i, .rounds = test_rounds(300)));
    BELAY_END;
}

TEST_ON_WORKERS(scopes_opened_during_a_cancel_are_cancelled)
{
    pthread_t thread = test_start_thread(cancel_each, NULL);

    TEST_RUN(start_racers);
    rounds_over = true;
    test_join_thread(thread);
    EXPECT_EQ(tally.cancelled, RACERS * test_rounds(300) * BURROWS);
}

struct the_causes_of_a_cancel_can_be_told_apart {
    belay_group group;
};

TEST_TASK(the_causes_of_a_cancel_can_be_told_apart)
{
    BELAY_BEGIN;
    EXPECT_EQ(belay_cancel_reason().cause, BELAY_NOT_CANCELLED);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_call(burrow, .depth = 6)), -ETIMEDOUT);
    EXPECT_EQ(tally.cause, BELAY_BY_DEADLINE);

    BELAY_CHECK(belay_spawn(&self->group, burrow, .depth = 6));
    BELAY_CHECK(belay_spawn(&self->group, test_give, .status = -EIO));
    EXPECT_AWAIT(belay_join(&self->group), -EIO);
    EXPECT_EQ(tally.cause, BELAY_BY_FAILURE);
    EXPECT_EQ(tally.code, -EIO);

    BELAY_CHECK(belay_spawn(&self->group, burrow, .depth = 6));
    belay_group_cancel_with(&self->group, .code = -3);
    belay_group_cancel_with(&self->group, .code = 4);
    BELAY_CHECK(belay_group_set_deadline(&self->group, 0));
    EXPECT_AWAIT(belay_join(&self->group), 0);
    EXPECT_EQ(tally.cause, BELAY_BY_CALLER);
    EXPECT_EQ(tally.code, -3);
    EXPECT_STR_EQ(belay_cause_name(tally.cause), "caller");
    BELAY_END;
}

struct cancel_deep_tree {
    belay_group group;
};

BELAY_STATIC_TASK(cancel_deep_tree)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, burrow, .depth = test_count(100000)));
    AWAIT_UNTIL(tally.parked);
    belay_group_cancel(&self->group);
    BELAY_END;
}

struct nest_timeouts {
    int depth;
};

BELAY_STATIC_TASK(nest_timeouts)
{
    BELAY_BEGIN;
    if (self->depth)
        BELAY_AWAIT(belay_timeout(TEST_HOUR, belay_call(nest_timeouts, .depth = self->depth - 1)));
    EXPECT_EQ(self->depth, 0);
    BELAY_AWAIT(belay_call(test_park, .tally = &tally));
    BELAY_END;
}

TEST_ON_WORKERS(a_very_deep_tree_unwinds_on_a_small_stack)
{
    belay_config config = {.workers = workers, .stack_bytes = 128 * 1024};
    belay_runtime *runtime;

    EXPECT_EQ(belay_run(&config, cancel_deep_tree), 0);
    EXPECT_EQ(tally.cancelled, 1);

    EXPECT_EQ(belay_runtime_start(&runtime, &config), 0);
    EXPECT_EQ(belay_runtime_spawn(runtime, nest_timeouts, .depth = test_count(100000)), 0);
    BLOCK_UNTIL(tally.parked == 2);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_EQ(tally.cancelled, 2);
}
