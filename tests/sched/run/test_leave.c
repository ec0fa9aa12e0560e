/* Leaving a frame that has never awaited. */
#include "tests/support/harness.h"

#include <belay.h>

struct child {
    int unused;
};

BELAY_STATIC_TASK(child)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    BELAY_END;
}

struct parent {
    int runs;
    belay_group group;
};

BELAY_STATIC_TASK(parent)
{
    BELAY_BEGIN;
    EXPECT_EQ(++self->runs, 1);
    BELAY_CHECK(belay_spawn(&self->group, child));
    BELAY_RETURN(7);
    BELAY_END;
}

TEST_ON_WORKERS(a_frame_that_only_spawns_runs_once_and_joins_as_it_leaves)
{
    belay_config config = {.workers = workers};

    EXPECT_EQ(belay_run(&config, parent), 7);
}
