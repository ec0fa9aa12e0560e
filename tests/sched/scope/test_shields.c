/*
 * Shields, and the grace periods that end them.
 */
#include "tests/support/tasks.h"

static struct test_tally tally;

struct clean_up {
    int *steps;
};

BELAY_STATIC_TASK(clean_up)
{
    BELAY_BEGIN;
    BELAY_DEFER(++*self->steps);
    EXPECT_AWAIT(belay_sleep(BELAY_FOREVER), BELAY_CANCELLED);
    EXPECT_AWAIT(belay_sleep(BELAY_MS(1)), BELAY_CANCELLED);
    EXPECT_AWAIT(belay_shield(belay_sleep(BELAY_MS(1))), 0);
    EXPECT_AWAIT(belay_shield(belay_timeout(BELAY_MS(1), belay_sleep(BELAY_FOREVER))), -ETIMEDOUT);
    ++*self->steps;
    BELAY_AWAIT(belay_yield());
    FAIL("the cancel was forgotten after the shield");
    BELAY_END;
}

struct cleanup_waits_only_inside_a_shield {
    int steps;
};

TEST_TASK(cleanup_waits_only_inside_a_shield)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_call(clean_up, .steps = &self->steps)),
                 -ETIMEDOUT);
    EXPECT_EQ(self->steps, 2);
    BELAY_END;
}

static struct test_gate gate;
static atomic_int waiting, passed;

struct pass_gate {
    int unused;
};

BELAY_STATIC_TASK(pass_gate)
{
    BELAY_BEGIN;
    waiting++;
    BELAY_AWAIT(test_gate_pass(&gate));
    passed++;
    BELAY_END;
}

struct pass_gate_thrice {
    belay_group group;
};

BELAY_STATIC_TASK(pass_gate_thrice)
{
    BELAY_BEGIN;
    for (int i = 0; i < 3; i++)
        BELAY_CHECK(belay_spawn(&self->group, pass_gate));
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_RETURN(passed);
    BELAY_END;
}

struct shield_group {
    int *result;
};

BELAY_STATIC_TASK(shield_group)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(*self->result, belay_shield(belay_call(pass_gate_thrice)));
    EXPECT(belay_is_cancelled());
    BELAY_END;
}

struct a_group_inside_a_shield_finishes {
    belay_group group;
    int result;
};

TEST_TASK(a_group_inside_a_shield_finishes)
{
    BELAY_BEGIN;
    gate = TEST_GATE_INIT;
    BELAY_CHECK(belay_spawn(&self->group, shield_group, .result = &self->result));
    AWAIT_UNTIL(waiting == 3);
    belay_group_cancel(&self->group);
    for (int i = 0; i < 3; i++)
        test_gate_open(&gate);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(self->result, 3);
    BELAY_END;
}

static atomic_int lingering, defers;
static atomic_int defer_order[8];

/* A chain of `depth` more tasks, each of which outstays any cancel. */
struct outstay {
    int depth;
    belay_group group;
    int status;
};

BELAY_STATIC_TASK(outstay)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT(belay_is_dropping()); defer_order[defers++ % 8] = self->depth);
    if (self->depth)
        BELAY_CHECK(belay_spawn(&self->group, outstay, .depth = self->depth - 1));
    lingering++;
    BELAY_OBSERVE(self->status, belay_shield(belay_sleep(BELAY_FOREVER)));
    FAIL("a dropped frame resumed");
    BELAY_FINALLY;
    FAIL("a dropped frame ran its finally section");
    BELAY_END;
}

struct what_outlasts_a_grace_period_is_dropped_and_named {
    belay_group group;
    belay_dropped dropped;
    int64_t start_ns;
};

TEST_TASK(what_outlasts_a_grace_period_is_dropped_and_named)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
    BELAY_CHECK(belay_spawn(&self->group, outstay));
    AWAIT_UNTIL(lingering);
    belay_group_cancel_with(&self->group, .grace_ns = TEST_HOUR, .dropped = &self->dropped);
    AWAIT_UNTIL(tally.ended);

    self->start_ns = belay_now();
    belay_group_cancel_with(&self->group, .grace_ns = BELAY_MS(10));
    belay_group_cancel_with(&self->group, .grace_ns = TEST_HOUR);
    EXPECT_AWAIT(belay_join(&self->group), 0);
    EXPECT_GE(belay_now() - self->start_ns, BELAY_MS(10));
    EXPECT_EQ(defers, 1);
    EXPECT_EQ(tally.cancelled, 1);
    /* A stalled machine may catch the prompt one too, between its defer and its end. */
    EXPECT_EQ(test_reports(BELAY_REPORT_DROPPED), self->dropped.count);
    EXPECT_GE(self->dropped.count, 1);
    size_t at = strcmp(self->dropped.tasks[0].name, "test_park") == 0;
    EXPECT_STR_EQ(self->dropped.tasks[at].name, "outstay");
    EXPECT_CONTAINS(self->dropped.tasks[at].await, "belay_shield");
    EXPECT_CONTAINS(self->dropped.tasks[at].file, "test_shields.c");
    BELAY_END;
}

struct drop_when_lingering {
    belay_scope *scope;
    int count;
    belay_dropped *dropped;
};

BELAY_STATIC_TASK(drop_when_lingering)
{
    BELAY_BEGIN;
    AWAIT_UNTIL(lingering == self->count);
    belay_scope_cancel_with(self->scope, .grace_ns = 1, .dropped = self->dropped);
    BELAY_END;
}

struct a_drop_takes_children_first_and_resumes_the_await {
    belay_scope *scope;
    belay_group group;
    belay_dropped dropped;
};

TEST_TASK(a_drop_takes_children_first_and_resumes_the_await)
{
    BELAY_BEGIN;
    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    BELAY_CHECK(belay_spawn(&self->group, drop_when_lingering, .scope = self->scope, .count = 4,
                            .dropped = &self->dropped));
    EXPECT_AWAIT(belay_within(self->scope, belay_call(outstay, .depth = 3)), -ECANCELED);
    EXPECT(!belay_is_dropping());
    EXPECT_EQ(self->dropped.count, 4);
    for (int i = 0; i < 4; i++)
        EXPECT_EQ(defer_order[i], i);
    EXPECT_AWAIT(belay_sleep(1), 0);
    BELAY_END;
}

struct run_past_grace {
    belay_scope *scope;
    belay_dropped *dropped;
};

BELAY_STATIC_TASK(run_past_grace)
{
    BELAY_BEGIN;
    BELAY_DEFER(defers++);
    belay_scope_cancel_with(self->scope, .grace_ns = BELAY_MS(1), .dropped = self->dropped);
    /* In a shield only the drop shows. */
    while (!belay_is_cancelled())
        ;
    passed++;
    EXPECT_AWAIT(belay_shield(belay_yield()), 0);
    FAIL("it passed a checkpoint after its drop");
    BELAY_END;
}

struct a_running_task_is_dropped_at_its_next_checkpoint {
    belay_scope *scope;
    belay_dropped dropped;
};

TEST_TASK(a_running_task_is_dropped_at_its_next_checkpoint)
{
    BELAY_BEGIN;
    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    EXPECT_AWAIT(
        belay_within(self->scope, belay_shield(belay_call(run_past_grace, .scope = self->scope,
                                                          .dropped = &self->dropped))),
        -ECANCELED);
    EXPECT_EQ(passed, 1);
    EXPECT_EQ(defers, 1);
    EXPECT_EQ(self->dropped.count, 1);
    EXPECT_STR_EQ(self->dropped.tasks[0].name, "run_past_grace");
    BELAY_END;
}

struct the_list_of_dropped_tasks_counts_more_than_it_names {
    belay_group group;
    belay_dropped dropped;
};

TEST_TASK(the_list_of_dropped_tasks_counts_more_than_it_names)
{
    BELAY_BEGIN;
    for (int i = 0; i < 100; i++)
        BELAY_CHECK(belay_spawn(&self->group, outstay));
    belay_group_cancel_with(&self->group, .grace_ns = 1, .dropped = &self->dropped);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(defers, 100);
    EXPECT_EQ(self->dropped.count, 100);
    EXPECT_STR_EQ(self->dropped.tasks[BELAY_DROPPED_NAMED - 1].name, "outstay");
    BELAY_END;
}

static belay_scope *escaped;

struct let_handle_escape {
    int unused;
};

BELAY_STATIC_TASK(let_handle_escape)
{
    BELAY_BEGIN;
    escaped = belay_scope_new();
    BELAY_AWAIT(belay_within(escaped, belay_call(outstay)));
    BELAY_END;
}

struct the_list_of_dropped_tasks_is_left_alone_after_the_join {
    belay_group group;
    belay_dropped dropped;
};

TEST_TASK(the_list_of_dropped_tasks_is_left_alone_after_the_join)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, let_handle_escape));
    belay_group_cancel_with(&self->group, .grace_ns = 1, .dropped = &self->dropped);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(self->dropped.count, 1);

    EXPECT_AWAIT(belay_within(escaped, belay_call(outstay)), -ECANCELED);
    belay_scope_release(escaped);
    EXPECT_EQ(self->dropped.count, 1);
    EXPECT_EQ(test_reports(BELAY_REPORT_DROPPED), 2);
    BELAY_END;
}
