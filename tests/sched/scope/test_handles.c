/*
 * Scope handles: detached work, and cancels from threads outside the runtime.
 */
#include "tests/support/tasks.h"

static struct test_tally tally;
static _Atomic(belay_scope *) made;

struct start_detached {
    int error;
};

BELAY_STATIC_TASK(start_detached)
{
    BELAY_BEGIN;
    made = belay_scope_detached();
    BELAY_CHECK(belay_scope_spawn(made, test_park, .tally = &tally, .error = self->error));
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

struct detached_work_outlives_the_scope_that_started_it {
    int unused;
};

TEST_TASK(detached_work_outlives_the_scope_that_started_it)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_call(start_detached)), -ETIMEDOUT);
    AWAIT_UNTIL(tally.parked);
    EXPECT(!belay_scope_is_cancelled(made));
    EXPECT_EQ(tally.cancelled, 0);
    belay_scope_cancel(made);
    belay_scope_release(made);
    AWAIT_UNTIL(tally.ended);
    EXPECT_EQ(tally.cause, BELAY_BY_CALLER);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 0);
    BELAY_END;
}

struct abandon_detached {
    int error;
};

BELAY_STATIC_TASK(abandon_detached)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(0, belay_call(start_detached, .error = self->error)), -ETIMEDOUT);
    belay_scope_release(made);
    BELAY_END;
}

TEST_ON_WORKERS(shutdown_joins_detached_work_and_reports_its_error)
{
    TEST_RUN(abandon_detached, .error = -EIO);
    EXPECT_EQ(tally.ended, 1);
    EXPECT_EQ(tally.cause, BELAY_BY_SHUTDOWN);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 1);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EIO);
    EXPECT_STR_EQ(test_last_report(BELAY_REPORT_ERROR).task, "test_park");
}

struct make_handle {
    bool detached;
};

BELAY_STATIC_TASK(make_handle)
{
    BELAY_BEGIN;
    made = self->detached ? belay_scope_detached() : belay_scope_new();
    BELAY_END;
}

struct a_handle_is_cancelled_when_its_parent_ends {
    belay_group group;
};

TEST_TASK(a_handle_is_cancelled_when_its_parent_ends)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_shield(belay_call(make_handle)));
    EXPECT_EQ(belay_scope_reason(made).cause, BELAY_BY_PARENT_EXIT);
    EXPECT_AWAIT(belay_within(made, belay_sleep(BELAY_FOREVER)), -ECANCELED);
    belay_scope_release(atomic_exchange(&made, NULL));

    BELAY_CHECK(belay_spawn(&self->group, make_handle));
    AWAIT_UNTIL(made);
    EXPECT(!belay_scope_is_cancelled(made));
    BELAY_CHECK(belay_scope_spawn(made, test_park, .tally = &tally));
    BELAY_AWAIT(belay_join(&self->group));
    AWAIT_UNTIL(tally.ended);
    EXPECT_EQ(tally.cause, BELAY_BY_PARENT_EXIT);
    belay_scope_release(made);
    BELAY_END;
}

TEST_ON_WORKERS(a_handle_outlives_its_runtime)
{
    atomic_int runs = 0;

    for (int detached = 0; detached < 2; detached++) {
        TEST_RUN(make_handle, .detached = detached);
        EXPECT_EQ(belay_scope_is_cancelled(made), !detached);
        EXPECT_EQ(belay_scope_spawn(made, test_give, .runs = &runs), -ESHUTDOWN);
        belay_scope_set_deadline(made, belay_now() + TEST_HOUR);
        belay_scope_cancel_with(made, .grace_ns = 1);
        EXPECT(belay_scope_is_cancelled(made));
        belay_scope_release(made);
    }
    EXPECT_EQ(runs, 0);
}

struct wait_within {
    belay_scope *scope; /* counted */
    int64_t ns;
    atomic_int *status;
};

BELAY_STATIC_TASK(wait_within)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_scope_release(self->scope));
    int status;
    BELAY_OBSERVE(status, belay_within(self->scope, belay_sleep(self->ns)));
    *self->status = status;
    BELAY_END;
}

enum { WAITING = 1 };

TEST_ON_WORKERS(a_thread_cancels_as_the_last_task_ends)
{
    belay_runtime *runtime;
    atomic_int status;

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(workers)), 0);
    for (int round = 0; round < test_rounds(2000); round++) {
        belay_scope *scope = belay_scope_detached();
        int64_t ns = round % 4 ? (int64_t)test_random_below(BELAY_US(30)) : BELAY_FOREVER;

        status = WAITING;
        EXPECT_EQ(belay_runtime_spawn(runtime, wait_within, .scope = belay_scope_retain(scope),
                                      .ns = ns, .status = &status),
                  0);
        if (round % 200)
            test_compute((int64_t)test_random_below(BELAY_US(60)));
        else
            test_nap(BELAY_MS(8)); /* for all the workers to fall asleep */
        belay_scope_cancel(scope);
        belay_scope_release(scope);
        BLOCK_UNTIL(status != WAITING);
        EXPECT(status == -ECANCELED || (status == 0 && ns != BELAY_FOREVER));
    }
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

TEST_ON_WORKERS(one_handle_cancels_tasks_of_two_runtimes)
{
    belay_scope *scope = belay_scope_new();
    belay_runtime *runtimes[2];
    atomic_int statuses[2] = {WAITING, WAITING};

    for (int i = 0; i < 2; i++) {
        EXPECT_EQ(belay_runtime_start(&runtimes[i], test_config(workers)), 0);
        EXPECT_EQ(belay_runtime_spawn(runtimes[i], wait_within, .scope = belay_scope_retain(scope),
                                      .ns = BELAY_FOREVER, .status = &statuses[i]),
                  0);
    }
    belay_scope_set_deadline(scope, belay_now() + BELAY_MS(5));
    belay_scope_release(scope);
    for (int i = 0; i < 2; i++) {
        BLOCK_UNTIL(statuses[i] != WAITING);
        EXPECT_EQ(statuses[i], -ETIMEDOUT);
    }
    for (int i = 0; i < 2; i++)
        EXPECT_EQ(belay_runtime_stop(runtimes[i], BELAY_FOREVER), 0);
}

TEST_ON_WORKERS(a_deadline_fires_after_the_first_runtime_of_its_handle_has_gone)
{
    atomic_int status = WAITING;

    TEST_RUN(make_handle, .detached = true);
    belay_scope_set_deadline(made, belay_now() + BELAY_MS(100));
    TEST_RUN(wait_within, .scope = made, .ns = BELAY_FOREVER, .status = &status);
    EXPECT_EQ(status, -ETIMEDOUT);
}

TEST_ON_WORKERS(a_thread_spawns_into_a_handle)
{
    belay_scope *unused = belay_scope_detached();
    belay_runtime *runtime;

    EXPECT_EQ(belay_scope_spawn(unused, test_park, .tally = &tally), -ESHUTDOWN);
    belay_scope_release(unused);
    belay_scope_release(NULL);

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(workers)), 0);
    EXPECT_EQ(belay_runtime_spawn(runtime, make_handle, .detached = true), 0);
    BLOCK_UNTIL(made);
    for (int i = 0; i < 100; i++)
        EXPECT_EQ(belay_scope_spawn(made, test_park, .tally = &tally), 0);
    belay_scope_cancel(made);
    BLOCK_UNTIL(tally.ended == 100);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_EQ(tally.cause, BELAY_BY_CALLER);
    belay_scope_release(made);
}
