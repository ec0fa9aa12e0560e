/*
 * Drain, then cancel, then drop: one cancel with a delay and a grace period.
 */
#include <belay.h>

#include "tests/support/tasks.h"

enum { CODE = 7 };

struct client {
    int64_t work_ns;
    bool shielded;
    int *outcome;
    belay_reason *reason;
};

BELAY_STATIC_TASK(client)
{
    BELAY_BEGIN;
    BELAY_DEFER(*self->outcome = belay_outcome(), *self->reason = belay_cancel_reason());
    if (self->shielded)
        BELAY_AWAIT(belay_shield(belay_sleep(self->work_ns)));
    else
        BELAY_AWAIT(belay_sleep(self->work_ns));
    BELAY_END;
}

struct drain {
    int64_t delay_ns;
    int64_t work_ns;
    int64_t started_ns;
    int outcomes[2];
    belay_reason reasons[2];
    belay_dropped dropped;
    belay_group clients;
};

BELAY_STATIC_TASK(drain)
{
    BELAY_BEGIN;
    for (int i = 0; i < 2; i++)
        BELAY_CHECK(belay_spawn(&self->clients, client, .work_ns = self->work_ns, .shielded = i,
                                .outcome = &self->outcomes[i], .reason = &self->reasons[i]));
    self->started_ns = belay_now();
    BELAY_CHECK(belay_group_cancel_with(&self->clients, .code = CODE, .delay_ns = self->delay_ns,
                                        .grace_ns = BELAY_MS(5), .dropped = &self->dropped));
    BELAY_AWAIT(belay_join(&self->clients));

    if (self->work_ns < self->delay_ns) {
        EXPECT_EQ(self->outcomes[0], 0);
        EXPECT_EQ(self->outcomes[1], 0);
    } else {
        EXPECT_GE(belay_now() - self->started_ns, self->delay_ns + BELAY_MS(5));
        for (int i = 0; i < 2; i++) {
            EXPECT_EQ(self->outcomes[i], BELAY_CANCELLED);
            EXPECT_EQ(self->reasons[i].cause, BELAY_BY_CALLER);
            EXPECT_EQ(self->reasons[i].code, CODE);
        }
    }
    BELAY_RETURN((int)self->dropped.count);
    BELAY_END;
}

TEST_ON_WORKERS(work_that_ends_within_the_delay_is_not_cancelled)
{
    belay_config config = {.workers = (unsigned)workers};

    EXPECT_EQ(belay_run(&config, drain, .delay_ns = BELAY_SEC(3600), .work_ns = BELAY_MS(10)), 0);
}

TEST_ON_WORKERS(work_that_outlasts_the_delay_is_cancelled_and_then_dropped)
{
    EXPECT_GE(
        belay_run(test_config(workers), drain, .delay_ns = BELAY_MS(10), .work_ns = BELAY_FOREVER),
        1);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 0);
}
