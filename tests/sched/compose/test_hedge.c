/* The delayed hedge. */
#include "tests/sched/compose/common.h"

enum { ATTEMPTS = 3 };

static atomic_int starts, ends, discards;

struct step {
    int status;
    int64_t after_ns;
    bool stubborn;       /* a cancel only cuts its sleep short */
    belay_scope *cancel; /* when it is itself cancelled */
    int **result;        /* receives something to free if it succeeds */
};

BELAY_STATIC_TASK(step)
{
    BELAY_BEGIN;
    starts++;
    BELAY_DEFER(ends++);
    if (self->after_ns) {
        int status;

        BELAY_OBSERVE(status, belay_sleep(self->after_ns));
        if (status < 0 && self->cancel)
            belay_scope_cancel(self->cancel);
        if (status < 0 && !self->stubborn)
            BELAY_RETURN(status);
    }
    if (self->status >= 0) {
        *self->result = malloc(sizeof(int));
        **self->result = self->status;
    }
    BELAY_RETURN(self->status);
    BELAY_END;
}

struct hedge {
    struct step steps[ATTEMPTS];
    int64_t delay_ns;
    bool quiet;
    belay_scope *scope;
    int winner, status;
    int *results[ATTEMPTS];
};

static void take_result(struct hedge *hedge, int index, int value)
{
    EXPECT_EQ(*hedge->results[index], value);
    free(hedge->results[index]);
    hedge->results[index] = NULL;
}

static void dispose(void *hedge, int index, int value)
{
    take_result(hedge, index, value);
    discards++;
}

static void expect_no_result_left(const struct hedge *hedge)
{
    for (int i = 0; i < ATTEMPTS; i++)
        EXPECT(!hedge->results[i]);
}

BELAY_STATIC_TASK(hedge)
{
    BELAY_BEGIN;
    BELAY_DEFER(expect_no_result_left(self));
    for (int i = 0; i < ATTEMPTS; i++)
        self->steps[i].result = &self->results[i];
    BELAY_CATCH(self->status,
                belay_within(self->scope, belay_hedge(BELAY_TASK_TYPE(step), self->steps, ATTEMPTS,
                                                      .delay_ns = self->delay_ns,
                                                      .winner = &self->winner, .dispose = dispose,
                                                      .context = self, .quiet = self->quiet)));
    EXPECT_EQ(starts, ends);
    if (self->status >= 0)
        take_result(self, self->winner, self->status);
    else
        EXPECT_EQ(self->winner, -1);
    BELAY_RETURN(self->status);
    BELAY_END;
}

#define EXPECT_HEDGE(wanted, ...)                                                  \
    do {                                                                           \
        belay_config config = listening(workers);                                  \
        belay_scope *scope = belay_scope_detached();                               \
        EXPECT_EQ(belay_run(&config, hedge, .scope = scope, __VA_ARGS__), wanted); \
        belay_scope_release(scope);                                                \
    } while (0)

TEST_ON_WORKERS(a_quick_first_attempt_is_the_only_one)
{
    EXPECT_HEDGE(4, .delay_ns = BELAY_FOREVER, .steps = {{.status = 4, .after_ns = BELAY_MS(1)}});
    EXPECT_EQ(starts, 1);
}

TEST_ON_WORKERS(later_attempts_wait_for_their_delay_and_the_losers_are_cancelled)
{
    int64_t start_ns = belay_now();

    EXPECT_HEDGE(
        2, .delay_ns = BELAY_MS(30),
        .steps = {{.after_ns = BELAY_FOREVER}, {.after_ns = BELAY_FOREVER}, {.status = 2}});
    EXPECT_GE(belay_now() - start_ns, BELAY_MS(60));
    EXPECT_EQ(starts, 3);
    EXPECT_STR_EQ(test_complaints(), "");
}

TEST_ON_WORKERS(a_failure_starts_the_next_at_once_and_reaches_the_hook)
{
    EXPECT_HEDGE(1, .delay_ns = BELAY_FOREVER, .steps = {{.status = -EIO}, {.status = 1}});
    EXPECT_EQ(starts, 2);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 1);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EIO);
}

TEST_ON_WORKERS(if_all_fail_the_first_error_is_given)
{
    EXPECT_HEDGE(-ECANCELED, .delay_ns = BELAY_FOREVER, .quiet = true,
                 .steps = {{.status = BELAY_CANCELLED}, {.status = -EPIPE}, {.status = -EIO}});
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 0);
    EXPECT_HEDGE(-EIO, .delay_ns = BELAY_FOREVER,
                 .steps = {{.status = -EIO}, {.status = -EPIPE}, {.status = -EPIPE}});
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 2);
}

TEST_ON_WORKERS(losers_that_succeed_are_discarded_and_a_late_cancel_leaves_the_win)
{
    EXPECT_HEDGE(2, .steps = {{.after_ns = BELAY_FOREVER, .stubborn = true, .cancel = scope},
                              {.status = 1, .after_ns = BELAY_FOREVER, .stubborn = true},
                              {.status = 2}});
    EXPECT_EQ(discards, 2);
}

TEST_ON_WORKERS(a_cancel_starts_no_more_and_is_not_taken_for_an_earlier_failure)
{
    belay_runtime *runtime = start(listening(workers));
    belay_scope *scope = belay_scope_detached();
    belay_task *task;

    EXPECT_EQ(belay_submit(runtime, &task, hedge, .scope = scope, .delay_ns = BELAY_FOREVER,
                           .steps = {{.status = -EIO}, {.after_ns = BELAY_FOREVER}}),
              0);
    BLOCK_UNTIL(starts == 2);
    belay_scope_cancel(scope);
    EXPECT_EQ(finish(task), -ECANCELED);
    EXPECT_EQ(starts, 2);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EIO);
    belay_scope_release(scope);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

static struct step random_step(void)
{
    return (struct step){.status = test_random_below(3) ? 1 : -EIO,
                         .after_ns = test_random_below(4) ? a_moment_ns() : 0,
                         .stubborn = test_random_below(2)};
}

struct churn {
    belay_scope *scope;
    int round, status, wins;
};

BELAY_STATIC_TASK(churn)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(5000); self->round++) {
        self->scope = belay_scope_new();
        if (self->round % 8)
            belay_scope_set_deadline(self->scope, belay_now() + 2 * a_moment_ns());
        BELAY_CATCH(self->status,
                    belay_call(hedge, .scope = self->scope, .quiet = true,
                               .delay_ns = a_moment_ns() / 2,
                               .steps = {random_step(), random_step(), random_step()}));
        belay_scope_release(self->scope);
        EXPECT(self->status == 1 || self->status == -EIO || self->status == -ETIMEDOUT);
        self->wins += self->status == 1;
    }
    EXPECT_GT(self->wins, 0);
    BELAY_END;
}

TEST_ON_WORKERS(no_result_is_leaked_whatever_the_timing)
{
    EXPECT_RUNS(listening(workers), churn);
    EXPECT_GT(discards, 0);
}

TEST_ON_WORKERS(no_result_is_leaked_by_a_drop)
{
    belay_runtime *runtime = start(listening(workers));
    belay_scope *scope = belay_scope_detached();

    for (int round = 0; round < test_rounds(2000); round++) {
        belay_task *task;

        EXPECT_EQ(belay_submit(runtime, &task, hedge, .scope = scope, .quiet = true,
                               .delay_ns = a_moment_ns(),
                               .steps = {random_step(), random_step(), random_step()}),
                  0);
        test_compute(a_moment_ns());
        belay_scope_cancel_with(belay_task_scope(task), .grace_ns = 1);
        (void)finish(task);
        EXPECT_EQ(starts, ends);
    }
    belay_scope_release(scope);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

struct misuse {
    struct step steps[1];
    struct hedge too_large[1];
};

BELAY_STATIC_TASK(misuse)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_hedge(BELAY_TASK_TYPE(step), self->steps, 0), -EINVAL);
    EXPECT_AWAIT(belay_hedge(BELAY_TASK_TYPE(step), self->steps, 1, .delay_ns = -1), -EINVAL);
    EXPECT_AWAIT(belay_hedge(BELAY_TASK_TYPE(step), self->too_large, 1), -EINVAL);
    EXPECT_AWAIT(belay_timeout(0, belay_hedge(BELAY_TASK_TYPE(step), self->steps, 1)), -ETIMEDOUT);
    BELAY_END;
}

TEST(nothing_starts_with_bad_options_or_in_a_cancelled_scope)
{
    EXPECT_RUNS(listening(1), misuse);
    EXPECT_EQ(starts, 0);
}
