/* Task handles, from tasks and from plain threads. */
#include "tests/sched/compose/common.h"

struct give {
    int status;
    int64_t after_ns;
    atomic_int *ends;
};

BELAY_STATIC_TASK(give)
{
    BELAY_BEGIN;
    BELAY_DEFER(if (self->ends)(*self->ends)++);
    if (self->after_ns)
        BELAY_AWAIT(belay_sleep(self->after_ns));
    BELAY_RETURN(self->status);
    BELAY_END;
}

struct family {
    belay_group group;
    belay_task *first, *second;
    atomic_int ends;
};

#define FAMILY_TASK(name) \
    struct name {         \
        struct family f;  \
    };                    \
    BELAY_STATIC_TASK(name)

FAMILY_TASK(collect_both)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_task(&self->f.group, &self->f.first, give, .status = -EIO));
    BELAY_DEFER(belay_task_release(self->f.first));
    EXPECT_AWAIT(belay_task_wait(self->f.first), -EIO);
    BELAY_CHECK(belay_spawn_task(&self->f.group, &self->f.second, give, .status = 7, .after_ns = 1,
                                 .ends = &self->f.ends));
    BELAY_DEFER(belay_task_release(self->f.second));
    EXPECT_AWAIT(belay_task_wait(self->f.second), 7);
    EXPECT_EQ(self->f.ends, 1);
    EXPECT_AWAIT(belay_task_wait(self->f.second), 7);
    EXPECT_AWAIT(belay_join(&self->f.group), 0);
    BELAY_END;
}

TEST_ON_WORKERS(a_value_or_error_goes_to_the_handle_and_spares_the_group)
{
    EXPECT_RUNS(listening(workers), collect_both);
}

FAMILY_TASK(cancel_one)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_task(&self->f.group, &self->f.first, give, .after_ns = BELAY_FOREVER));
    BELAY_DEFER(belay_task_release(self->f.first));
    BELAY_CHECK(belay_spawn_task(&self->f.group, &self->f.second, give, .after_ns = BELAY_FOREVER));
    BELAY_DEFER(belay_task_release(self->f.second));

    belay_task_cancel(self->f.first);
    EXPECT_AWAIT(belay_task_wait(self->f.first), -ECANCELED);
    EXPECT(!belay_is_cancelled());

    /* Only the waiter is cancelled. */
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_task_wait(self->f.second)), -ETIMEDOUT);
    EXPECT_EQ(belay_task_wait_blocking(self->f.second, 0, NULL), -ETIMEDOUT);
    EXPECT_EQ(belay_task_wait_blocking(self->f.second, 1, NULL), -EDEADLK);

    belay_scope_set_deadline(belay_task_scope(self->f.second), belay_now() + BELAY_MS(1));
    EXPECT_AWAIT(belay_task_wait(self->f.second), -ECANCELED);
    EXPECT_EQ(belay_scope_reason(belay_task_scope(self->f.second)).cause, BELAY_BY_DEADLINE);
    EXPECT_AWAIT(belay_join(&self->f.group), 0);
    BELAY_END;
}

TEST_ON_WORKERS(the_cancel_of_a_task_and_that_of_its_waiter_are_separate)
{
    EXPECT_RUNS(listening(workers), cancel_one);
}

FAMILY_TASK(race_handles)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->f.group, .policy = BELAY_RACE));
    BELAY_CHECK(belay_spawn_task(&self->f.group, &self->f.first, give, .status = -EIO));
    BELAY_DEFER(belay_task_release(self->f.first));
    EXPECT_AWAIT(belay_task_wait(self->f.first), -EIO);
    BELAY_CHECK(belay_spawn_task(&self->f.group, &self->f.second, give, .status = 5));
    belay_task_release(self->f.second);
    EXPECT_AWAIT(belay_join(&self->f.group), 5);
    EXPECT_EQ(belay_group_winner(&self->f.group), 1);
    BELAY_END;
}

TEST_ON_WORKERS(a_child_with_a_handle_wins_a_race_only_with_a_value)
{
    EXPECT_RUNS(listening(workers), race_handles);
}

FAMILY_TASK(miss_deadline)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_task(&self->f.group, &self->f.first, give, .after_ns = BELAY_FOREVER));
    belay_task_release(self->f.first);
    BELAY_CHECK(belay_group_set_deadline(&self->f.group, belay_now() + BELAY_MS(1)));
    EXPECT_AWAIT(belay_join(&self->f.group), -ETIMEDOUT);
    BELAY_END;
}

TEST_ON_WORKERS(a_group_knows_when_it_stopped_a_child_with_a_handle)
{
    EXPECT_RUNS(listening(workers), miss_deadline);
}

FAMILY_TASK(overfill)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->f.group, .limit = 1, .cancel_on_exit = true));
    BELAY_CHECK(belay_spawn(&self->f.group, give, .after_ns = BELAY_FOREVER));
    EXPECT_EQ(belay_spawn_task(&self->f.group, &self->f.first, give, .status = -EIO), -EAGAIN);
    EXPECT(!self->f.first);
    BELAY_END;
}

TEST(a_refused_spawn_gives_no_handle)
{
    EXPECT_RUNS(listening(1), overfill);
}

TEST_ON_WORKERS(an_error_that_nobody_collects_reaches_the_hook_once)
{
    belay_runtime *runtime = start(listening(workers));
    belay_task *early, *late, *raised;

    EXPECT_EQ(belay_submit(runtime, &late, give, .status = -EIO, .after_ns = 1), 0);
    EXPECT_EQ(belay_task_wait_blocking(late, BELAY_FOREVER, NULL), 0);
    EXPECT_EQ(belay_submit(runtime, &raised, give, .status = BELAY_CANCELLED), 0);
    EXPECT_EQ(belay_task_wait_blocking(raised, BELAY_FOREVER, NULL), 0);
    EXPECT_EQ(belay_submit(runtime, &early, give, .status = -EPIPE), 0);
    belay_task_release(early);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 1);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EPIPE);

    belay_task_release(belay_task_retain(late));
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 1);
    belay_task_release(late);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 2);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EIO);
    EXPECT_CONTAINS(test_complaints(), "task give at " __FILE__);

    belay_task_release(raised);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 3);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -ECANCELED);
}

TEST_ON_WORKERS(a_thread_tells_its_own_limit_from_the_timeout_of_the_task)
{
    belay_runtime *runtime = start(listening(workers));
    belay_task *task;
    int status = 1;

    EXPECT_EQ(belay_submit(runtime, &task, give, .status = -ETIMEDOUT), 0);
    EXPECT_EQ(finish(task), -ETIMEDOUT);

    EXPECT_EQ(belay_submit(runtime, &task, give, .after_ns = BELAY_FOREVER), 0);
    int64_t start_ns = belay_now();
    EXPECT_EQ(belay_task_wait_blocking(task, BELAY_MS(5), &status), -ETIMEDOUT);
    EXPECT_GE(belay_now() - start_ns, BELAY_MS(5));
    EXPECT_EQ(belay_task_wait_blocking(task, INT64_MIN, &status), -ETIMEDOUT);
    EXPECT_EQ(status, 1);

    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    belay_task_cancel(task);
    EXPECT_EQ(finish(task), -ECANCELED);
    EXPECT_STR_EQ(test_complaints(), "");
}

struct relay {
    belay_task *task;
};

BELAY_STATIC_TASK(relay)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_task_release(self->task));
    EXPECT_AWAIT(belay_task_wait(self->task), -ECANCELED);
    BELAY_END;
}

static void *wait_on_thread(void *task)
{
    EXPECT_EQ(finish(task), -ECANCELED);
    return NULL;
}

TEST_ON_WORKERS(many_threads_and_tasks_of_another_runtime_wait_for_one_task)
{
    belay_runtime *runtime = start(listening(workers)), *other = start(listening(workers));
    belay_task *task, *relays[4];
    pthread_t threads[4];

    EXPECT_EQ(belay_submit(runtime, &task, give, .after_ns = BELAY_FOREVER), 0);
    for (int i = 0; i < 4; i++) {
        EXPECT_EQ(pthread_create(&threads[i], NULL, wait_on_thread, belay_task_retain(task)), 0);
        EXPECT_EQ(belay_submit(other, &relays[i], relay, .task = belay_task_retain(task)), 0);
    }
    EXPECT_EQ(belay_task_wait_blocking(task, BELAY_MS(10), NULL), -ETIMEDOUT);
    belay_task_cancel(task);
    belay_task_release(task);
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        EXPECT_EQ(finish(relays[i]), 0);
    }
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_EQ(belay_runtime_stop(other, BELAY_FOREVER), 0);
}

TEST_ON_WORKERS(a_cancel_that_races_with_the_end_loses_no_error)
{
    int rounds = test_rounds(10000);
    belay_runtime *runtime = start(listening(workers));
    atomic_int ends = 0;
    int abandoned = 0;

    for (int round = 0; round < rounds; round++) {
        belay_task *task;
        bool sleeps = round % 2;

        EXPECT_EQ(
            belay_submit(runtime, &task, give, .status = -EIO, .after_ns = sleeps, .ends = &ends),
            0);
        test_compute(a_moment_ns() / 2);
        belay_task_cancel(task);
        if (sleeps) {
            int status = finish(task);
            EXPECT(status == -EIO || status == -ECANCELED);
        } else {
            belay_task_release(task);
            abandoned++;
        }
    }
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_EQ(ends, rounds);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), abandoned);
}

struct wait_for {
    belay_task *task;
    int *status;
};

BELAY_STATIC_TASK(wait_for)
{
    BELAY_BEGIN;
    BELAY_OBSERVE(*self->status, belay_task_wait(self->task));
    if (*self->status == -ECANCELED)
        EXPECT_AWAIT(belay_yield(), 0);
    BELAY_END;
}

struct a_waiter_in_an_unrelated_group_tells_whose_cancel_it_was {
    belay_group target, waiter;
    belay_task *task;
    int round, status;
};

TEST_TASK(a_waiter_in_an_unrelated_group_tells_whose_cancel_it_was)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(2000); self->round++) {
        BELAY_CHECK(belay_spawn_task(&self->target, &self->task, give, .after_ns = BELAY_FOREVER));
        BELAY_CHECK(belay_spawn_on(&self->waiter, test_random_below(belay_worker_count()), wait_for,
                                   .task = self->task, .status = &self->status));
        if (test_random_below(2))
            BELAY_AWAIT(belay_yield());
        belay_group_cancel(self->round % 2 ? &self->waiter : &self->target);
        BELAY_AWAIT(belay_join(&self->waiter));
        EXPECT_EQ(self->status, self->round % 2 ? BELAY_CANCELLED : -ECANCELED);
        EXPECT_EQ(belay_task_wait_blocking(self->task, 0, NULL), self->round % 2 ? -ETIMEDOUT : 0);
        belay_group_cancel(&self->target);
        BELAY_AWAIT(belay_join(&self->target));
        belay_task_release(self->task);
    }
    BELAY_END;
}
