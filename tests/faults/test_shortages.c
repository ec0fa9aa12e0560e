/*
 * Each request for memory, a thread, a ring or a descriptor is refused in turn: alone, and then
 * with the next few, so that cleaning up finds none either.
 */
#include "tests/faults/scene.h"
#include "tests/faults/shortage.h"

#include <belay/test.h>

static const int bursts[] = {1, 5};

struct inventory {
    long outstanding;
    int descriptors;
};

static struct inventory take_inventory(void)
{
    return (struct inventory){shortage_outstanding(), count_descriptors()};
}

/* The pool's threads are detached, and the last may free its runtime some time later. */
static void expect_nothing_left(struct inventory before)
{
    int64_t deadline_ns = belay_now() + BELAY_SEC(30);

    BLOCK_UNTIL(shortage_outstanding() == before.outstanding || belay_now() > deadline_ns);
    EXPECT_EQ(shortage_outstanding(), before.outstanding);
    EXPECT_EQ(count_descriptors(), before.descriptors);
}

/* `run` begins the shortage, and gives whether anything was refused. */
static void refuse_each_in_turn(bool (*run)(const void *subject, int granted, int refused),
                                const void *subject)
{
    struct inventory before = take_inventory();

    for (size_t i = 0; i < sizeof bursts / sizeof *bursts; i++) {
        int granted = 0;

        while (run(subject, granted, bursts[i])) {
            expect_nothing_left(before);
            granted++;
        }
        EXPECT_GT(granted, 0);
    }
}

static void expect_success_or_the_cause(int status, int granted, int refused)
{
    if (status != 0 && !shortage_gave(status))
        FAIL("with %d requests granted and %d refused: %s", granted, refused,
             belay_strerror(status));
}

static bool start(const void *config, int granted, int refused)
{
    int reports = test_reports(BELAY_REPORT_STARTUP);
    belay_runtime *runtime;

    shortage_begin(granted, refused);
    int status = belay_runtime_start(&runtime, config);
    bool was_short = shortage_end();

    expect_success_or_the_cause(status, granted, refused);
    EXPECT_EQ(test_reports(BELAY_REPORT_STARTUP), reports + (status < 0));
    if (status == 0)
        EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    else
        EXPECT_CONTAINS(test_last_report(BELAY_REPORT_STARTUP).message, belay_strerror(status));
    return was_short;
}

TEST(a_start_names_what_it_lacked)
{
    refuse_each_in_turn(start, test_config(3));
}

TEST(a_start_may_fall_back_to_epoll_at_any_step)
{
    belay_config config = *test_config(2);

    config.driver = BELAY_DRIVER_AUTO;
    refuse_each_in_turn(start, &config);
}

struct park_in_shield {
    struct test_tally *tally;
};

BELAY_STATIC_TASK(park_in_shield)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_shield(belay_call(test_park, .tally = self->tally)));
    BELAY_END;
}

TEST(a_stop_drops_tasks_with_no_memory_at_all)
{
    struct test_tally tally = {0};
    belay_runtime *runtime;

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(2)), 0);
    EXPECT_EQ(belay_runtime_spawn(runtime, park_in_shield, .tally = &tally), 0);
    BLOCK_UNTIL(tally.parked);
    shortage_begin(0, INT32_MAX);
    belay_runtime_stop(runtime, BELAY_MS(1));
    BLOCK_UNTIL(tally.ended);
    shortage_end();
}

/* Enough calls, each with a group, that a dump has to find more room in the middle of the task. */
enum { FLOORS = 150 };

struct tower {
    struct test_tally *tally;
    int floors;
    belay_group group;
};

BELAY_STATIC_TASK(tower)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = self->tally));
    if (self->floors > 1)
        BELAY_AWAIT(belay_call(tower, .tally = self->tally, .floors = self->floors - 1));
    BELAY_END;
}

static bool dump(const void *subject, int granted, int refused)
{
    belay_runtime *runtime = (belay_runtime *)subject;
    FILE *out = fopen("/dev/null", "we");

    shortage_begin(granted, refused);
    int status = belay_dump_cancels(runtime, out, BELAY_JSON);
    if (status == 0)
        status = belay_dump_metrics(runtime, out);
    bool was_short = shortage_end();

    EXPECT_EQ(status, was_short ? -ENOMEM : 0);
    fclose(out);
    return was_short;
}

/* The stop would hang on a group that a dump had not let go of. */
TEST(a_dump_that_fails_lets_go_of_everything)
{
    belay_config config = {.workers = 1, .stall_ns = BELAY_OFF};
    struct test_tally tally = {0};
    belay_runtime *runtime;

    EXPECT_EQ(belay_runtime_start(&runtime, &config), 0);
    EXPECT_EQ(belay_runtime_spawn(runtime, tower, .tally = &tally, .floors = FLOORS), 0);
    BLOCK_UNTIL(tally.parked == FLOORS);
    refuse_each_in_turn(dump, runtime);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

static bool run_or_simulate(const void *simulation, int granted, int refused)
{
    shortage_begin(granted, refused);
    int status =
        simulation ? belay_simulate(simulation, test_give) : belay_run(test_config(1), test_give);
    expect_success_or_the_cause(status, granted, refused);
    return shortage_end();
}

TEST(a_run_or_a_simulation_gives_what_it_lacked)
{
    const belay_config *config = test_config(1);

    refuse_each_in_turn(run_or_simulate, NULL);
    refuse_each_in_turn(run_or_simulate, &(belay_simulation){.on_error = config->on_error,
                                                             .context = config->error_context});
}

static bool play(const void *scene, int granted, int refused)
{
    belay_runtime *runtime;
    belay_task *task = NULL;

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(2)), 0);
    shortage_begin(granted, refused);
    int status = belay_submit(runtime, &task, scene_play, .scene = scene);
    if (status == 0)
        EXPECT_EQ(belay_task_wait_blocking(task, BELAY_FOREVER, &status), 0);
    belay_task_release(task);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    bool was_short = shortage_end();

    expect_success_or_the_cause(status, granted, refused);
    scene_audit(scene, status);
    EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 0);
    return was_short;
}

static void test_scene(const struct scene *scene)
{
    for (int round = 0; round < test_rounds(1); round++)
        refuse_each_in_turn(play, scene);
}

EACH_SCENE(TEST_SCENE)
