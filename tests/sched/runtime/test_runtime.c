/*
 * Starting and stopping runtimes, and their error hook.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/process.h"
#include "tests/support/sockets.h"
#include "tests/support/tasks.h"

static struct test_tally tally;
static atomic_int runs;

static belay_runtime *start(int workers)
{
    belay_runtime *runtime;

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(workers)), 0);
    return runtime;
}

TEST_ON_WORKERS(a_run_gives_the_status_of_its_task)
{
    EXPECT_EQ(belay_run(test_config(workers), test_give, .status = 3), 3);
    EXPECT_EQ(belay_run(test_config(workers), test_give, .status = -EIO), -EIO);
    EXPECT_EQ(belay_run(test_config(workers), test_give, .status = BELAY_CANCELLED),
              BELAY_CANCELLED);
    EXPECT_EQ(belay_run(NULL, test_give, .status = 4), 4);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 0);
}

TEST(a_plain_thread_is_in_no_runtime)
{
    EXPECT_EQ(belay_runtime_current(), NULL);
    EXPECT_EQ(belay_worker_index(), -1);
    EXPECT_EQ(belay_worker_count(), 0);
    EXPECT(!belay_is_cancelled());
    EXPECT_EQ(belay_checkpoint(), 0);
    EXPECT_EQ(belay_deadline(), BELAY_FOREVER);
}

TEST_ON_WORKERS(a_stop_cancels_and_joins_and_leaves_nothing_open)
{
    int descriptors = count_descriptors();
    belay_runtime *runtime = start(workers);

    for (int i = 0; i < 100; i++)
        EXPECT_EQ(
            belay_runtime_spawn(runtime, test_park, .tally = &tally, .cleanup_ns = BELAY_MS(2)), 0);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_EQ(tally.ended, 100);
    EXPECT_EQ(tally.cause, BELAY_BY_SHUTDOWN);
    EXPECT_EQ(test_reports(BELAY_REPORT_DROPPED), 0);
    EXPECT_EQ(count_descriptors(), descriptors);
}

TEST_ON_WORKERS(a_stop_drops_what_outlasts_its_limit)
{
    belay_runtime *runtime = start(workers);
    int64_t start_ns = belay_now();

    EXPECT_EQ(belay_runtime_spawn(runtime, test_park, .tally = &tally, .cleanup_ns = TEST_HOUR), 0);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_MS(10)), 0);
    EXPECT_GE(belay_now() - start_ns, BELAY_MS(10));
    EXPECT_EQ(tally.ended, 1);
    EXPECT_STR_EQ(test_last_report(BELAY_REPORT_DROPPED).task, "test_park");
}

static atomic_bool released;

struct keep_worker {
    int unused;
};

BELAY_STATIC_TASK(keep_worker)
{
    BELAY_BEGIN;
    BELAY_DEFER(runs++);
    BLOCK_UNTIL(released);
    BELAY_END;
}

TEST_ON_WORKERS(a_stop_leaves_a_running_task_to_end_by_itself)
{
    EXPECT_EQ(belay_runtime_stop(start(1), BELAY_FOREVER), 0); /* a sanitizer may add a thread */
    int descriptors = count_descriptors();
    size_t threads = count_threads();
    belay_runtime *runtime = start(workers);

    EXPECT_EQ(belay_runtime_spawn(runtime, keep_worker), 0);
    EXPECT_EQ(belay_runtime_stop(runtime, 0), -ETIMEDOUT);
    EXPECT_GE(test_reports(BELAY_REPORT_STALL), 1);
    released = true;
    BLOCK_UNTIL(count_threads() <= threads && count_descriptors() == descriptors);
    EXPECT_EQ(runs, 1);
}

struct respawn {
    int unused;
};

BELAY_STATIC_TASK(respawn)
{
    BELAY_BEGIN;
    EXPECT_EQ(belay_runtime_stop(belay_runtime_current(), 0), -EDEADLK);
    runs++;
    int error = belay_runtime_spawn(belay_runtime_current(), respawn);
    EXPECT(error == 0 || error == -ESHUTDOWN);
    tally.ended += error != 0;
    BELAY_END;
}

TEST_ON_WORKERS(a_stop_ends_tasks_that_keep_spawning)
{
    for (int round = 0; round < test_rounds(10); round++) {
        belay_runtime *runtime = start(workers);

        for (int i = 0; i < 8; i++)
            EXPECT_EQ(belay_runtime_spawn(runtime, respawn), 0);
        test_nap((int64_t)test_random_below(BELAY_MS(1)));
        EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
        EXPECT_EQ(tally.ended, 8 * (round + 1));
    }
}

struct spawn_elsewhere {
    belay_runtime *other;
};

BELAY_STATIC_TASK(spawn_elsewhere)
{
    BELAY_BEGIN;
    EXPECT_NE(belay_runtime_current(), self->other);
    for (int i = 0; i < 100; i++)
        BELAY_CHECK(belay_runtime_spawn(self->other, test_park, .tally = &tally));
    EXPECT_EQ(belay_run(test_config(1), test_give, .status = 6), 6);
    BELAY_END;
}

TEST_ON_WORKERS(a_task_outlives_the_runtime_that_spawned_it)
{
    belay_runtime *other = start(workers);

    TEST_RUN(spawn_elsewhere, .other = other);
    BLOCK_UNTIL(tally.parked == 100);
    EXPECT_EQ(tally.cancelled, 0);
    EXPECT_EQ(belay_runtime_stop(other, BELAY_FOREVER), 0);
    EXPECT_EQ(tally.ended, 100);
}

static void expect_refusal(const belay_config *config, int error, const char *cause)
{
    EXPECT_EQ(belay_run(config, test_give, .runs = &runs), error);
    EXPECT_EQ(runs, 0);
    EXPECT_EQ(test_last_report(BELAY_REPORT_STARTUP).status, error);
    EXPECT_CONTAINS(test_last_report(BELAY_REPORT_STARTUP).message, cause);
}

#define EXPECT_REFUSAL(member, value)              \
    do {                                           \
        belay_config config = *test_config(1);     \
        config.member = value;                     \
        expect_refusal(&config, -EINVAL, #member); \
    } while (0)

TEST(a_bad_setting_is_named)
{
    EXPECT_REFUSAL(workers, 1000000);
    EXPECT_REFUSAL(cpus, "one");
    EXPECT_REFUSAL(stack_bytes, 100);
    EXPECT_REFUSAL(tick_ns, -5);
    EXPECT_REFUSAL(steal, (belay_steal)99);
}

TEST(a_start_that_runs_out_of_descriptors_leaves_nothing_behind)
{
    int descriptors = count_descriptors();
    struct rlimit limit;

    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors + 8, limit.rlim_max}), 0);
    expect_refusal(test_config(32), -EMFILE, "open files");
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    EXPECT_EQ(count_descriptors(), descriptors);
}

struct report_from_defer {
    int times;
};

BELAY_STATIC_TASK(report_from_defer)
{
    BELAY_BEGIN;
    BELAY_DEFER(while (self->times-- > 0) belay_report_error(-EIO));
    belay_report_error(0);
    belay_report_error(BELAY_CANCELLED);
    BELAY_END;
}

TEST_ON_WORKERS(a_destructor_reports_its_error)
{
    TEST_RUN(report_from_defer, .times = 1);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 1);
    belay_report report = test_last_report(BELAY_REPORT_ERROR);
    EXPECT_EQ(report.status, -EIO);
    EXPECT_STR_EQ(report.task, "report_from_defer");
    EXPECT_CONTAINS(report.message, "test_runtime.c");
    EXPECT_CONTAINS(report.message, belay_strerror(-EIO));
}

TEST(the_default_hook_writes_few_lines)
{
    static char text[1 << 16];
    int saved = dup(STDERR_FILENO);
    int lines = 0;

    EXPECT_EQ(dup2(memfd_create("stderr", 0), STDERR_FILENO), STDERR_FILENO);
    int64_t start_ns = belay_now();
    int status = belay_run(NULL, report_from_defer, .times = 1000);
    int64_t seconds = (belay_now() - start_ns) / BELAY_SEC(1) + 2;
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    EXPECT_EQ(dup2(saved, STDERR_FILENO), STDERR_FILENO);

    EXPECT_EQ(status, 0);
    EXPECT_CONTAINS(text, "belay: task report_from_defer");
    for (ssize_t i = 0; i < length; i++)
        lines += text[i] == '\n';
    EXPECT_LE(lines, 11 * seconds);
}
