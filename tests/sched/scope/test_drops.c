/*
 * A frame that had a value loses it if a drop cuts its ending.
 */
#include "tests/support/tasks.h"

enum ending { FINALLY, CLOSING_JOIN, HELPERS, FINALLY_JOIN, WON_RACE, ENDINGS };

static belay_mutex mutex;
static belay_event stuck;
static struct test_tally tally;

struct stick {
    int unused;
};

BELAY_STATIC_TASK(stick)
{
    BELAY_BEGIN;
    belay_event_set(&stuck);
    BELAY_AWAIT(belay_shield(belay_sleep(BELAY_FOREVER)));
    BELAY_END;
}

/* Takes the mutex for its caller, has a value, and then sticks. */
struct stick_with_value {
    enum ending ending;
    belay_group group;
};

BELAY_STATIC_TASK(stick_with_value)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT_EQ(belay_outcome(), BELAY_CANCELLED));
    EXPECT_AWAIT(belay_mutex_lock(&mutex), 0);
    BELAY_CHECK(belay_group_open(&self->group, .cancel_on_exit = self->ending == HELPERS,
                                 .policy = self->ending == WON_RACE ? BELAY_RACE : 0));
    if (self->ending == WON_RACE) {
        BELAY_CHECK(belay_spawn(&self->group, test_give));
        BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally, .cleanup_ns = TEST_HOUR));
        AWAIT_UNTIL(tally.cancelled);
        tally.cancelled = 0;
    }
    if (self->ending != FINALLY && self->ending != FINALLY_JOIN)
        BELAY_CHECK(belay_spawn(&self->group, stick));
    BELAY_RETURN(7);
    BELAY_FINALLY;
    if (self->ending == FINALLY_JOIN)
        BELAY_CHECK(belay_spawn(&self->group, stick));
    else if (self->ending == FINALLY)
        BELAY_AWAIT(belay_shield(belay_call(stick)));
    BELAY_END;
}

struct drop_when_stuck {
    belay_scope *scope;
};

BELAY_STATIC_TASK(drop_when_stuck)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_event_wait(&stuck));
    belay_event_clear(&stuck);
    belay_scope_cancel_with(self->scope, .grace_ns = 1);
    BELAY_END;
}

#define EXPECT_POISON()                                         \
    do {                                                        \
        EXPECT_AWAIT(belay_mutex_lock(&mutex), BELAY_POISONED); \
        belay_mutex_unlock(&mutex);                             \
    } while (0)

struct the_await_gives_the_scopes_error {
    enum ending ending;
    belay_scope *scope;
    belay_group group;
};

TEST_TASK(the_await_gives_the_scopes_error)
{
    BELAY_BEGIN;
    for (; self->ending < ENDINGS; self->ending++) {
        self->scope = belay_scope_new();
        BELAY_CHECK(belay_spawn(&self->group, drop_when_stuck, .scope = self->scope));
        EXPECT_AWAIT(
            belay_within(self->scope, belay_call(stick_with_value, .ending = self->ending)),
            -ECANCELED);
        EXPECT_POISON();
        BELAY_AWAIT(belay_join(&self->group));
        belay_scope_release(self->scope);
    }
    BELAY_END;
}

struct a_handle_gets_no_value {
    enum ending ending;
    belay_task *task;
    belay_group group;
};

TEST_TASK(a_handle_gets_no_value)
{
    BELAY_BEGIN;
    for (; self->ending < ENDINGS; self->ending++) {
        BELAY_CHECK(
            belay_spawn_task(&self->group, &self->task, stick_with_value, .ending = self->ending));
        BELAY_AWAIT(belay_call(drop_when_stuck, .scope = belay_task_scope(self->task)));
        EXPECT_AWAIT(belay_task_wait(self->task), -ECANCELED);
        belay_task_release(self->task);
        EXPECT_POISON();
    }
    BELAY_END;
}

struct a_dropped_child_wins_no_race {
    enum ending ending;
    belay_group group;
};

TEST_TASK(a_dropped_child_wins_no_race)
{
    BELAY_BEGIN;
    for (; self->ending < ENDINGS; self->ending++) {
        BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_RACE));
        BELAY_CHECK(belay_spawn(&self->group, stick_with_value, .ending = self->ending));
        BELAY_AWAIT(belay_event_wait(&stuck));
        belay_event_clear(&stuck);
        BELAY_CHECK(belay_group_set_deadline(&self->group, 0));
        BELAY_CHECK(belay_group_cancel_with(&self->group, .grace_ns = 1));
        EXPECT_AWAIT(belay_join(&self->group), -ETIMEDOUT);
        EXPECT_EQ(belay_group_winner(&self->group), -1);
        EXPECT_POISON();
    }
    BELAY_END;
}

/* A scope is made under a cancelled one, while another worker is about to drop both. */
struct make_scope_and_run_on {
    int unused;
};

BELAY_STATIC_TASK(make_scope_and_run_on)
{
    BELAY_BEGIN;
    belay_scope *inner = belay_scope_new();

    EXPECT(belay_scope_is_cancelled(inner));
    BLOCK_UNTIL(belay_is_dropping());
    belay_scope_release(inner);
    BELAY_END;
}

struct enter_late {
    belay_scope *scope;
};

BELAY_STATIC_TASK(enter_late)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_within(self->scope, belay_call(make_scope_and_run_on)));
    BELAY_END;
}

struct start_grace {
    belay_scope *scope;
    belay_group group;
};

BELAY_STATIC_TASK(start_grace)
{
    BELAY_BEGIN;
    self->scope = belay_scope_detached();
    BELAY_DEFER(belay_scope_release(self->scope));
    belay_scope_cancel_with(self->scope, .grace_ns = BELAY_MS(30));
    BELAY_CHECK(
        belay_spawn_on(&self->group, !belay_worker_index(), enter_late, .scope = self->scope));
    BELAY_END;
}

/* For ThreadSanitizer. */
TEST(entering_a_cancelled_scope_does_not_race_with_its_drop)
{
    EXPECT_EQ(belay_run(test_config(2), start_grace), 0);
}
