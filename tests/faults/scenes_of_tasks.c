/* Scenes of calls, scopes, groups, handles and blocking jobs. */
#include "tests/faults/scene.h"

/* Is handed a token, and gives it back. */
struct keep_token {
    int64_t ns;
};

BELAY_STATIC_TASK(keep_token)
{
    BELAY_BEGIN;
    BELAY_DEFER(token_give_back());
    BELAY_AWAIT(belay_sleep(self->ns));
    BELAY_FINALLY;
    BELAY_AWAIT(belay_shield(belay_yield()));
    BELAY_END;
}

/* Takes a token of its own. */
struct use_token {
    int64_t ns;
};

BELAY_STATIC_TASK(use_token)
{
    BELAY_BEGIN;
    token_take();
    BELAY_DEFER(token_give_back());
    BELAY_AWAIT(belay_sleep(self->ns));
    BELAY_END;
}

/* Takes a token for a spawn, and gives it back if nothing ran. */
#define HAND_OVER(spawn) (token_take(), unless_started(spawn))

static int unless_started(int status)
{
    if (status < 0)
        token_give_back();
    return status;
}

static void dispose_of_local(void *value)
{
    (void)value;
    token_give_back();
}

static const belay_local local = {dispose_of_local};

/* Remembering this order takes memory. Without it, each must still run once. */
struct defer_backwards {
    int step;
};

BELAY_STATIC_TASK(defer_backwards)
{
    BELAY_BEGIN;
    for (self->step = 2; self->step >= 0; self->step--) {
        token_take();
        if (self->step == 0)
            BELAY_DEFER(token_give_back());
        if (self->step == 1)
            BELAY_DEFER(token_give_back());
        if (self->step == 2)
            BELAY_DEFER(token_give_back());
        BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

struct calls {
    belay_scope *scope;
    struct use_token arguments;
};

SCENE(calls, NULL)
{
    BELAY_BEGIN;
    BELAY_CHECKPOINT;
    BELAY_AWAIT(belay_call(defer_backwards));
    BELAY_AWAIT(belay_sleep_until(belay_now() + MOMENT_NS));
    BELAY_AWAIT(belay_call_type(BELAY_TASK_TYPE(use_token), &self->arguments, sizeof(int64_t)));
    BELAY_AWAIT(belay_shield(belay_timeout(TEST_HOUR, belay_call(use_token, .ns = MOMENT_NS))));
    AWAIT_GIVING(belay_timeout(MOMENT_NS, belay_call(use_token, .ns = TEST_HOUR)), -ETIMEDOUT);
    AWAIT_GIVING(belay_timeout_at(belay_now() + MOMENT_NS, belay_sleep(TEST_HOUR)), -ETIMEDOUT);

    CHECK_MADE(self->scope = belay_scope_new());
    BELAY_DEFER(belay_scope_release(self->scope));
    belay_scope_cancel_with(self->scope, .delay_ns = MOMENT_NS, .grace_ns = MOMENT_NS);
    AWAIT_GIVING(belay_within(self->scope, belay_shield(belay_call(use_token, .ns = TEST_HOUR))),
                 -ECANCELED);
    BELAY_END;
}

/* It is neither the group's owner nor its child. */
struct set_deadline {
    belay_group *group;
};

BELAY_STATIC_TASK(set_deadline)
{
    BELAY_BEGIN;
    BELAY_RETURN(belay_group_set_deadline(self->group, belay_now() + MOMENT_NS));
    BELAY_END;
}

struct groups {
    belay_group group;
    struct keep_token arguments;
};

SCENE(groups, NULL)
{
    BELAY_BEGIN;
    BELAY_CHECK(HAND_OVER(belay_local_set(&local, self)));
    BELAY_CHECK(HAND_OVER(belay_spawn(&self->group, keep_token, .ns = MOMENT_NS)));
    BELAY_CHECK(HAND_OVER(belay_spawn_on(&self->group, belay_worker_count() - 1, keep_token)));
    BELAY_CHECK(HAND_OVER(belay_spawn_type(&self->group, BELAY_TASK_TYPE(keep_token),
                                           &self->arguments, sizeof self->arguments)));
    BELAY_AWAIT(belay_join(&self->group));

    BELAY_CHECK(belay_group_open(&self->group, .limit = 1, .serial = true));
    BELAY_AWAIT(belay_spawn_wait(&self->group, use_token, .ns = MOMENT_NS));
    BELAY_AWAIT(belay_spawn_wait_with((.group = &self->group), use_token, .ns = TEST_HOUR));
    BELAY_AWAIT(belay_call(set_deadline, .group = &self->group));
    AWAIT_GIVING(belay_join(&self->group), -ETIMEDOUT);

    BELAY_CHECK(HAND_OVER(belay_spawn(&self->group, keep_token, .ns = TEST_HOUR)));
    BELAY_CHECK(
        belay_group_cancel_with(&self->group, .delay_ns = MOMENT_NS, .grace_ns = TEST_HOUR));
    BELAY_AWAIT(belay_join(&self->group));

    /* The group opens under a timeout, and must outlast it. */
    BELAY_AWAIT(belay_timeout(TEST_HOUR, belay_spawn_wait(&self->group, use_token, .ns = 1)));
    BELAY_END;
}

/* Its value is a token, unless it is one of the first to fail. */
struct attempt {
    atomic_int *failures_left;
};

BELAY_STATIC_TASK(attempt)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_yield());
    if (self->failures_left && (*self->failures_left)-- > 0)
        BELAY_RETURN(-EHOSTDOWN);
    token_take();
    BELAY_RETURN(1);
    BELAY_END;
}

static void dispose_of_value(void *context, int index, int value)
{
    (void)context, (void)index, (void)value;
    token_give_back();
}

static bool is_planted(void *context, int error)
{
    (void)context;
    return error == -EHOSTDOWN;
}

struct races {
    belay_group group;
    struct attempt attempts[3];
    atomic_int failures_left;
    int status;
};

SCENE(races, NULL)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_RACE, .dispose = dispose_of_value));
    BELAY_CHECK(belay_spawn(&self->group, attempt));
    BELAY_CHECK(belay_spawn(&self->group, attempt));
    BELAY_CHECK(belay_spawn(&self->group, use_token, .ns = TEST_HOUR));
    AWAIT_GIVING(belay_join(&self->group), 1);
    token_give_back();

    AWAIT_GIVING(belay_hedge(BELAY_TASK_TYPE(attempt), self->attempts, 3, .delay_ns = 1,
                             .dispose = dispose_of_value),
                 1);
    token_give_back();

    self->failures_left = 1;
    self->attempts[0].failures_left = &self->failures_left;
    BELAY_CATCH(self->status, belay_retry(BELAY_TASK_TYPE(attempt), &self->attempts[0],
                                          .first_pause_ns = MOMENT_NS, .timeout_ns = TEST_HOUR,
                                          .should_retry = is_planted));
    if (self->status == -EHOSTDOWN) /* final only if a cancel came during that attempt */
        BELAY_CHECKPOINT;
    BELAY_CHECK(self->status);
    token_give_back();
    BELAY_END;
}

struct handles {
    belay_group group;
    belay_task *child, *submitted;
    belay_scope *scope;
};

SCENE(handles, NULL)
{
    BELAY_BEGIN;
    CHECK_MADE(self->scope = belay_scope_detached());
    BELAY_DEFER(belay_scope_cancel(self->scope); belay_scope_release(self->scope));
    belay_scope_set_deadline(self->scope, belay_now() + TEST_HOUR);
    BELAY_CHECK(HAND_OVER(belay_scope_spawn(self->scope, keep_token, .ns = TEST_HOUR)));
    BELAY_CHECK(HAND_OVER(belay_runtime_spawn(belay_runtime_current(), keep_token)));

    BELAY_CHECK(HAND_OVER(belay_spawn_task(&self->group, &self->child, keep_token)));
    BELAY_DEFER(belay_task_release(self->child));
    BELAY_AWAIT(belay_task_wait(self->child));

    BELAY_CHECK(HAND_OVER(
        belay_submit(belay_runtime_current(), &self->submitted, keep_token, .ns = TEST_HOUR)));
    BELAY_DEFER(belay_task_cancel(self->submitted); belay_task_release(self->submitted));
    belay_scope_set_deadline(belay_task_scope(self->submitted), belay_now() + MOMENT_NS);
    AWAIT_GIVING(belay_task_wait(self->submitted), -ECANCELED);
    BELAY_END;
}

struct jobs {
    char *loan;
    const char *context; /* a token, unless it is NULL */
};

static int fill_loan(void *loan)
{
    test_nap(MOMENT_NS);
    *(char *)loan = 0;
    return 0;
}

static int nap(void *context)
{
    (void)context;
    test_nap(MOMENT_NS);
    return belay_job_is_cancelled() ? BELAY_CANCELLED : 0;
}

static void dispose_of_context(void *context, int status)
{
    (void)context, (void)status;
    token_give_back();
}

SCENE(jobs, NULL)
{
    BELAY_BEGIN;
    self->loan = loan_take(1);
    BELAY_DEFER(loan_return(self->loan, 1));
    BELAY_AWAIT(belay_blocking(fill_loan, self->loan));

    token_take();
    self->context = "context";
    BELAY_DEFER(if (self->context) token_give_back());
    BELAY_AWAIT(belay_blocking_owned(nap, &self->context, dispose_of_context));
    BELAY_END;
}
