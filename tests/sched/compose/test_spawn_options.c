/* The options of a spawn, in combination. */
#include <belay.h>
#include <belay/test.h>

#include "tests/support/harness.h"

/* Gives its worker, having given the others every chance to steal it. */
struct locate {
    belay_event *gate;
    int worker, turns;
};

BELAY_STATIC_TASK(locate)
{
    BELAY_BEGIN;
    self->worker = belay_worker_index();
    if (self->gate)
        BELAY_AWAIT(belay_event_wait(self->gate));
    for (; self->turns < 50; self->turns++) {
        BELAY_AWAIT(belay_yield());
        EXPECT(self->gate || belay_worker_index() == self->worker);
    }
    BELAY_RETURN(self->worker);
    BELAY_END;
}

static int collect(belay_task *task)
{
    int status;

    EXPECT_EQ(belay_task_wait_blocking(task, BELAY_FOREVER, &status), 0);
    belay_task_release(task);
    return status;
}

TEST_ON_WORKERS(a_thread_pins_a_task_and_has_its_handle)
{
    belay_runtime *runtime;
    belay_task *task;

    EXPECT_EQ(belay_runtime_start(&runtime, BELAY_CONFIG(.workers = workers)), 0);
    for (int i = 0; i <= workers; i++) {
        task = NULL;
        int error = belay_spawn_with(
            (.runtime = runtime, .handle = &task, .pinned = true, .worker = i), locate);
        EXPECT_EQ(error, i < workers ? 0 : -EINVAL);
        if (error)
            EXPECT_EQ(task, NULL);
        else
            EXPECT_EQ(collect(task), i);
    }
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

struct scene {
    belay_group group;
    belay_event gate;
    belay_scope *scope;
    belay_task *task, *other;
    int status;
};

struct in_scope {
    struct scene s;
};

BELAY_STATIC_TASK(in_scope)
{
    BELAY_BEGIN;
    self->s.scope = belay_scope_new();
    BELAY_CHECK(belay_spawn_with((.scope = self->s.scope, .handle = &self->s.task), locate,
                                 .gate = &self->s.gate));
    BELAY_CHECK(belay_spawn_with((.scope = self->s.scope, .handle = &self->s.other), locate,
                                 .gate = &self->s.gate));

    belay_task_cancel(self->s.task);
    BELAY_CATCH(self->s.status, belay_task_wait(self->s.task));
    EXPECT_EQ(self->s.status, -ECANCELED);
    EXPECT(!belay_scope_is_cancelled(self->s.scope));
    EXPECT(!belay_scope_is_cancelled(belay_task_scope(self->s.other)));

    belay_scope_cancel_with(self->s.scope, .code = 7);
    belay_scope_release(self->s.scope);
    BELAY_CATCH(self->s.status, belay_task_wait(self->s.other));
    EXPECT_EQ(self->s.status, -ECANCELED);
    EXPECT_EQ(belay_scope_reason(belay_task_scope(self->s.other)).code, 7);
    belay_task_release(self->s.task);
    belay_task_release(self->s.other);
    BELAY_END;
}

TEST_ON_WORKERS(a_handle_cancels_its_task_alone_and_the_scope_cancels_all)
{
    EXPECT_EQ(belay_run(BELAY_CONFIG(.workers = workers, .spin_ns = BELAY_OFF), in_scope), 0);
}

struct in_line {
    struct scene s;
};

BELAY_STATIC_TASK(in_line)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_task_release(self->s.task));
    BELAY_CHECK(belay_group_open(&self->s.group, .limit = 1));
    BELAY_CHECK(belay_spawn(&self->s.group, locate, .gate = &self->s.gate));
    BELAY_CATCH(self->s.status,
                belay_timeout(BELAY_MS(1),
                              belay_spawn_wait_with(
                                  (.group = &self->s.group, .handle = &self->s.task), locate)));
    EXPECT_EQ(self->s.status, -ETIMEDOUT);
    EXPECT_EQ(self->s.task, NULL);

    belay_event_set(&self->s.gate);
    BELAY_AWAIT(belay_spawn_wait_with((.group = &self->s.group, .handle = &self->s.task,
                                       .pinned = true, .worker = belay_worker_count() - 1),
                                      locate));
    BELAY_AWAIT_INTO(self->s.status, belay_task_wait(self->s.task));
    BELAY_RETURN(self->s.status);
    BELAY_END;
}

TEST_ON_WORKERS(a_spawn_waits_for_a_place_and_pins_and_stores_a_handle)
{
    EXPECT_EQ(belay_run((&(belay_config){.workers = workers, .trace = true}), in_line),
              workers - 1);
}

TEST(a_spawn_that_waits_loses_nothing_to_a_cancel)
{
    EXPECT_GT(belay_cancel_everywhere(BELAY_SIMULATION(.seed = 3, .context = NULL), in_line), 4);
}

struct confused {
    struct scene s;
};

BELAY_STATIC_TASK(confused)
{
    BELAY_BEGIN;
    EXPECT_EQ(
        belay_spawn_with((.group = &self->s.group, .runtime = belay_runtime_current()), locate),
        -EINVAL);
    EXPECT_EQ(belay_spawn_with((.group = &self->s.group, .worker = 1), locate), -EINVAL);
    EXPECT_EQ(belay_spawn_with((.handle = &self->s.task), locate), -ESHUTDOWN);
    EXPECT_EQ(self->s.task, NULL);
    BELAY_END;
}

TEST(options_that_make_no_sense_are_refused)
{
    EXPECT_EQ(belay_run(BELAY_CONFIG(.workers = 2), confused), 0);
}
