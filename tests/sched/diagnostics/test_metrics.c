#include <belay/test.h>

#include "tests/sched/diagnostics/common.h"
#include "tests/sched/diagnostics/reader.h"

static struct test_tally tally;

static uint64_t sum(const uint64_t *counts, size_t size)
{
    uint64_t total = 0;

    for (size_t i = 0; i < size / sizeof *counts; i++)
        total += counts[i];
    return total;
}

TEST_ON_WORKERS(gauges_follow_what_the_runtime_has)
{
    belay_runtime *runtime = start((belay_config){.workers = workers});
    belay_metrics one;
    uint64_t tasks = 0;

    for (int i = 0; i < 5; i++) {
        EXPECT_EQ(belay_runtime_spawn(runtime, reader), 0);
        EXPECT_EQ(belay_runtime_spawn(runtime, test_park, .tally = &tally), 0);
        EXPECT_EQ(belay_runtime_spawn(runtime, test_give), 0);
    }
    settle(runtime, 10);
    belay_metrics all = totals(runtime);
    EXPECT_EQ(all.spawns, 15);
    EXPECT_GE(all.turns, 15);
    EXPECT_EQ(all.tasks, 10);
    EXPECT_EQ(all.timers, 5);
    EXPECT_EQ(all.operations, 5);
    EXPECT_EQ(all.queued, 0);
    for (int i = 0; i < workers; i++) {
        EXPECT_EQ(belay_metrics_read(runtime, i, &one), 0);
        EXPECT_LE(one.tasks, 10);
        tasks += one.tasks;
    }
    EXPECT_EQ(tasks, 10);
    EXPECT_EQ(belay_metrics_read(runtime, workers, &one), -EINVAL);
    EXPECT_EQ(belay_metrics_read(runtime, -2, &one), -EINVAL);
    stop(runtime);
}

struct be_robbed {
    belay_group group;
};

BELAY_STATIC_TASK(be_robbed)
{
    BELAY_BEGIN;
    belay_runtime *runtime = belay_runtime_current();
    belay_metrics before = totals(runtime), thief;

    belay_trace(runtime, BELAY_TRACE_TIMELINE);
    for (int i = 0; i < 3; i++)
        BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
    BLOCK_UNTIL(tally.parked == 3);
    belay_metrics after = totals(runtime);
    EXPECT_EQ(sum(after.steals, sizeof after.steals) - sum(before.steals, sizeof before.steals), 3);
    EXPECT_EQ(belay_metrics_read(runtime, 1 - belay_worker_index(), &thief), 0);
    EXPECT_EQ(thief.tasks, 3);

    json_t *steal = find(at(dump_json(dump_timeline, runtime), "traceEvents"), "name", "steal");
    EXPECT_EQ(number_at(steal, "args.from"), belay_worker_index());
    EXPECT_EQ(number_at(steal, "tid"), 1 - belay_worker_index());
    belay_group_cancel(&self->group);
    BELAY_END;
}

TEST(steals_are_counted_and_drawn)
{
    EXPECT_EQ(belay_run(test_config(2), be_robbed), 0);
}

struct time_cancels {
    belay_group group;
    int status;
};

/* In a simulation, so that the times are known. */
BELAY_STATIC_TASK(time_cancels)
{
    BELAY_BEGIN;
    belay_trace(belay_runtime_current(), BELAY_TRACE_TIMELINE);
    BELAY_CATCH(self->status, belay_timeout(BELAY_MS(1), belay_call(test_park, .tally = &tally,
                                                                    .cleanup_ns = BELAY_MS(3))));
    for (int i = 0; i < 10; i++)
        BELAY_CHECK(
            belay_spawn(&self->group, test_park, .tally = &tally, .cleanup_ns = BELAY_MS(100)));
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    belay_group_cancel(&self->group);
    BELAY_AWAIT(belay_sleep(BELAY_SEC(60))); /* joining late is no latency */
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_CATCH(self->status, belay_timeout(BELAY_SEC(1), belay_yield()));

    belay_metrics metrics = totals(belay_runtime_current());
    EXPECT_EQ(metrics.cancels[BELAY_BY_DEADLINE], 1);
    EXPECT_EQ(metrics.cancels[BELAY_BY_CALLER], 1);
    EXPECT_EQ(sum(metrics.cancel_latencies, sizeof metrics.cancel_latencies), 2);
    EXPECT_EQ(metrics.cancel_latencies[12], 1); /* up to 4.096 ms */
    EXPECT_EQ(metrics.cancel_latencies[17], 1); /* up to 131 ms */
    EXPECT_EQ(metrics.cancel_seconds * 1000, 103);

    json_t *events = at(dump_json(dump_timeline, belay_runtime_current()), "traceEvents");
    json_t *began = find(events, "ph", "b"), *ended = find(events, "ph", "e");
    EXPECT_STR_EQ(text_at(began, "args.cause"), "deadline");
    EXPECT_EQ((json_real_value(at(ended, "ts")) - json_real_value(at(began, "ts"))) / 1000, 3);
    EXPECT_STR_EQ(text_at(find(events, "args.cause", "caller"), "args.task"), "time_cancels");
    EXPECT_STR_EQ(text_at(find(events, "name", "test_park"), "ph"), "X");
    BELAY_END;
}

TEST(each_cancel_is_timed_once_until_its_work_has_ended)
{
    EXPECT_EQ(belay_simulate(NULL, time_cancels), 0);
}

struct work {
    char unused;
};

BELAY_STATIC_TASK(work)
{
    BELAY_BEGIN;
    test_compute(BELAY_MS(1));
    BELAY_END;
}

struct queue_up {
    belay_group group;
};

/* The ten wait for 0, 1, ... 9 ms. */
BELAY_STATIC_TASK(queue_up)
{
    BELAY_BEGIN;
    for (int i = 0; i < 10; i++)
        BELAY_CHECK(belay_spawn(&self->group, work));
    EXPECT_EQ(totals(belay_runtime_current()).queued, 10);
    BELAY_AWAIT(belay_join(&self->group));

    belay_metrics metrics = totals(belay_runtime_current());
    EXPECT_EQ(metrics.busy_seconds * 1000, 10);
    EXPECT_EQ(metrics.queued_seconds * 1000, 45);
    BELAY_END;
}

TEST(the_time_spent_queueing_is_summed)
{
    EXPECT_EQ(belay_simulate(NULL, queue_up), 0);
}
