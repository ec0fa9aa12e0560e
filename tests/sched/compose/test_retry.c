/* Retry with back-off. */
#include "tests/sched/compose/common.h"

enum { HANG = 1000, MOST_CALLS = 8 };

struct script {
    int statuses[MOST_CALLS];
    int64_t called_ns[MOST_CALLS];
    int calls;
};

struct follow {
    struct script *script;
    int status; /* past the arguments, so every attempt finds it zero */
};

BELAY_STATIC_TASK(follow)
{
    BELAY_BEGIN;
    EXPECT_EQ(self->status, 0);
    EXPECT_LT(self->script->calls, MOST_CALLS);
    self->script->called_ns[self->script->calls] = belay_now();
    self->status = self->script->statuses[self->script->calls++];
    if (self->status == HANG)
        BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_RETURN(self->status);
    BELAY_END;
}

struct retry {
    struct script *script;
    belay_retry_options options;
    int status;
};

BELAY_STATIC_TASK(retry)
{
    BELAY_BEGIN;
    BELAY_CATCH(self->status, belay_retry_op(BELAY_AWAITING, BELAY_TASK_TYPE(follow), &self->script,
                                             sizeof self->script, &self->options));
    BELAY_RETURN(self->status);
    BELAY_END;
}

static int run(int workers, struct script *script, belay_retry_options options)
{
    belay_config config = listening(workers);
    int status = belay_run(&config, retry, .script = script, .options = options);

    EXPECT_STR_EQ(test_complaints(), "");
    return status;
}

TEST_ON_WORKERS(pauses_double_until_an_attempt_succeeds)
{
    struct script script = {.statuses = {-EIO, -EIO, -EIO, -EIO, 6}};
    belay_retry_options options = {.attempts = 8, .first_pause_ns = BELAY_MS(2)};

    EXPECT_EQ(run(workers, &script, options), 6);
    EXPECT_EQ(script.calls, 5);
    for (int i = 0; i < 4; i++)
        EXPECT_GE(script.called_ns[i + 1] - script.called_ns[i], BELAY_MS(1) << i);
}

TEST_ON_WORKERS(the_last_error_is_given_and_no_pause_exceeds_the_longest)
{
    struct script script = {.statuses = {-EIO, -EIO, -EIO, -EPIPE}};
    belay_retry_options options = {.first_pause_ns = BELAY_FOREVER, .longest_pause_ns = 1};

    EXPECT_EQ(run(workers, &script, options), -EPIPE);
    EXPECT_EQ(script.calls, 4);
}

static bool is_timeout(void *asked, int error)
{
    ++*(int *)asked;
    return error == -ETIMEDOUT;
}

TEST_ON_WORKERS(each_attempt_has_a_timeout_and_some_errors_are_final)
{
    struct script script = {.statuses = {HANG, HANG, -EACCES}};
    int asked = 0;
    belay_retry_options options = {.first_pause_ns = 1,
                                   .timeout_ns = BELAY_MS(1),
                                   .should_retry = is_timeout,
                                   .context = &asked};

    EXPECT_EQ(run(workers, &script, options), -EACCES);
    EXPECT_EQ(asked, 3);
}

struct fail_when_cancelled {
    belay_scope *scope;
};

BELAY_STATIC_TASK(fail_when_cancelled)
{
    BELAY_BEGIN;
    belay_scope_cancel(self->scope);
    BELAY_RETURN(-EIO);
    BELAY_END;
}

static bool announce_pause(void *event, int error)
{
    (void)error;
    belay_event_set(event);
    return true;
}

struct interrupt {
    struct script script;
    struct follow arguments;
    belay_group group;
    belay_event pausing;
    belay_scope *scope;
};

BELAY_STATIC_TASK(interrupt)
{
    BELAY_BEGIN;
    self->arguments.script = &self->script;
    EXPECT_AWAIT(belay_timeout(0, belay_retry(BELAY_TASK_TYPE(follow), &self->arguments)),
                 -ETIMEDOUT);
    EXPECT_AWAIT(belay_retry(BELAY_TASK_TYPE(follow), &self->arguments, .timeout_ns = -1), -EINVAL);
    EXPECT_AWAIT(belay_retry(BELAY_TASK_TYPE(follow), &self->script), -EINVAL);
    EXPECT_EQ(self->script.calls, 0);

    self->script.statuses[0] = -EIO;
    BELAY_CHECK(belay_spawn(&self->group, retry, .script = &self->script,
                            .options = {.first_pause_ns = BELAY_FOREVER,
                                        .should_retry = announce_pause,
                                        .context = &self->pausing}));
    BELAY_AWAIT(belay_event_wait(&self->pausing));
    belay_group_cancel(&self->group);
    EXPECT_AWAIT(belay_join(&self->group), 0);
    EXPECT_EQ(self->script.calls, 1);

    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    EXPECT_AWAIT(
        belay_within(self->scope, belay_retry(BELAY_TASK_TYPE(fail_when_cancelled), &self->scope)),
        -EIO);
    BELAY_END;
}

TEST_ON_WORKERS(a_cancel_ends_the_attempts_but_hides_no_error)
{
    EXPECT_RUNS(listening(workers), interrupt);
}
