/* Dumps of a runtime whose tasks start, move, cancel each other and end all the while. */
#include "tests/sched/diagnostics/common.h"

enum { WANDERERS = 40, FOLLOWERS = 10 };

static atomic_int wanderers_ready;
static atomic_bool done;
static belay_mutex contended;

struct follower {
    char unused;
};

BELAY_STATIC_TASK(follower)
{
    BELAY_BEGIN;
    for (;;)
        BELAY_AWAIT(belay_sleep(BELAY_US(100 + test_random_below(20000))));
    BELAY_END;
}

struct churn {
    int depth;
    belay_group group;
    belay_scope *handle;
    int status;
};

BELAY_STATIC_TASK(churn)
{
    BELAY_BEGIN;
    self->handle = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->handle));
    for (int i = 0; self->depth && i < 3; i++)
        BELAY_CHECK(belay_spawn(&self->group, churn, .depth = self->depth - 1));
    if (self->depth && test_random_below(2))
        BELAY_AWAIT(belay_call(churn));
    BELAY_CATCH(self->status, belay_timeout(BELAY_US(50), belay_mutex_lock(&contended)));
    if (self->status >= 0) {
        BELAY_OBSERVE(self->status, belay_within(self->handle, belay_yield()));
        belay_mutex_unlock(&contended);
    }
    if (test_random_below(2))
        belay_group_cancel(&self->group);
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_FINALLY;
    BELAY_AWAIT(belay_shield(belay_yield()));
    BELAY_END;
}

struct wanderer {
    belay_group followers;
    int status;
};

BELAY_STATIC_TASK(wanderer)
{
    BELAY_BEGIN;
    for (int i = 0; i < FOLLOWERS; i++)
        BELAY_CHECK(belay_spawn(&self->followers, follower));
    wanderers_ready++;
    for (;;) {
        BELAY_CATCH(self->status, belay_timeout(BELAY_US(test_random_below(2000)),
                                                belay_call(churn, .depth = 2)));
        BELAY_AWAIT(belay_sleep(BELAY_US(test_random_below(20000))));
    }
    BELAY_END;
}

struct crowd {
    belay_group group;
};

BELAY_STATIC_TASK(crowd)
{
    BELAY_BEGIN;
    for (int i = 0; i < WANDERERS; i++)
        BELAY_CHECK(belay_spawn(&self->group, wanderer));
    BELAY_END;
}

static void dump_everything(belay_runtime *runtime)
{
    FILE *nowhere = fopen("/dev/null", "we");

    EXPECT_EQ(belay_dump_tasks(runtime, nowhere, BELAY_TEXT), 0);
    EXPECT_EQ(belay_dump_metrics(runtime, nowhere), 0);
    if (test_random_below(20) == 0) {
        EXPECT_EQ(belay_dump_cancels(runtime, nowhere, BELAY_TEXT), 0);
        EXPECT_EQ(belay_dump_timeline(runtime, nowhere), 0);
    }
    fclose(nowhere);
}

struct inspector {
    char unused;
};

/* It goes on into the shutdown. */
BELAY_STATIC_TASK(inspector)
{
    BELAY_BEGIN;
    while (!done || !belay_is_cancelled()) {
        BELAY_AWAIT(belay_shield(belay_sleep(BELAY_MS(10))));
        dump_everything(belay_runtime_current());
    }
    BELAY_END;
}

static int64_t count_tasks(json_t *dumped, const char *name)
{
    int64_t count = 0;
    json_t *fold;
    size_t i;

    json_array_foreach(at(dumped, "folds"), i, fold)
        if (strcmp(text_at(fold, "facts.0.name"), name) == 0)
            count += number_at(fold, "count");
    return count;
}

TEST_ON_WORKERS(each_lasting_task_is_counted_exactly_once)
{
    /* The watchdog is kept at work too. */
    belay_runtime *runtime = start(
        (belay_config){.workers = workers, .stall_ns = BELAY_MS(1), .overdue_ns = BELAY_MS(1)});
    int64_t until_ns = belay_now() + BELAY_MS(test_rounds(400));

    EXPECT_EQ(belay_runtime_spawn(runtime, crowd), 0);
    EXPECT_EQ(belay_runtime_spawn(runtime, inspector), 0);
    BLOCK_UNTIL(wanderers_ready == WANDERERS);
    for (unsigned round = 0; round < 8 || belay_now() < until_ns; round++) {
        json_t *dumped = dump_json(belay_dump_tasks, runtime);

        EXPECT_EQ(count_tasks(dumped, "wanderer"), WANDERERS);
        EXPECT_EQ(count_tasks(dumped, "follower"), WANDERERS * FOLLOWERS);
        /* In short spells, or the test would spend its time on printing full rings. */
        belay_trace(runtime, round % 4);
        test_nap(BELAY_US(500));
        belay_trace(runtime, 0);
    }
    EXPECT(at(dump_json(belay_dump_cancels, runtime), "cancels"));
    EXPECT(at(dump_json(dump_timeline, runtime), "traceEvents"));
    done = true;
    stop(runtime);
    EXPECT_STR_EQ(test_complaints(), "");
}
