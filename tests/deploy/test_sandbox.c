/* Sandboxes that refuse the calls which belay can do without. */
#include "sched/state/worker.h"
#include "tests/deploy/filter.h"
#include "tests/sched/compose/common.h"

#include <sched.h>

static int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

struct run_job {
    char unused;
};

BELAY_STATIC_TASK(run_job)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_blocking(do_nothing, NULL));
    BELAY_END;
}

TEST(by_default_workers_go_unpinned_if_they_must)
{
    refuse_call(SYS_sched_setaffinity);

    belay_runtime *runtime = start(listening(1));
    EXPECT_EQ(runtime->plan.places[0].cpu, -1);
    EXPECT_CONTAINS(runtime->plan.pinning_reason, "sched_setaffinity");
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_RUNS(listening(0), run_job);
}

TEST(also_if_the_refusal_looks_like_a_bad_argument)
{
    filter_calls(&(int){SYS_sched_setaffinity}, 1, SECCOMP_RET_ERRNO | EINVAL, SECCOMP_RET_ALLOW);
    EXPECT_RUNS(listening(0), run_job);
}

TEST(pinning_that_was_asked_for_fails_with_its_cause)
{
    belay_config config = {.pinning = BELAY_PINNING_ON, .on_error = test_hook};

    refuse_call(SYS_sched_setaffinity);
    EXPECT_EQ(belay_run(&config, run_job), -EPERM);
    EXPECT_CONTAINS(test_last_report(BELAY_REPORT_STARTUP).message, "pinning");
}

TEST(so_do_cpus_that_were_asked_for)
{
    char cpu[16];
    belay_config config = {.cpus = cpu, .on_error = test_hook};
    cpu_set_t own;

    EXPECT_EQ(sched_getaffinity(0, sizeof own, &own), 0);
    if (CPU_COUNT(&own) < 2)
        test_skip("too few CPUs");
    snprintf(cpu, sizeof cpu, "%d", sched_getcpu());
    refuse_call(SYS_sched_setaffinity);
    EXPECT_EQ(belay_run(&config, run_job), -EPERM);
    EXPECT_CONTAINS(test_last_report(BELAY_REPORT_STARTUP).message, "cpus");
}

TEST(with_pinning_off_no_affinity_is_set)
{
    belay_config config = {.pinning = BELAY_PINNING_OFF};

    filter_calls(&(int){SYS_sched_setaffinity}, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    EXPECT_EQ(belay_run(&config, run_job), 0);
}

static atomic_bool polling;

struct poll_for_cancel {
    char unused;
};

BELAY_STATIC_TASK(poll_for_cancel)
{
    BELAY_BEGIN;
    belay__lock_bias(&belay__this_worker->lock);
    polling = true;
    BLOCK_UNTIL(belay_is_cancelled());
    BELAY_END;
}

static void cancel_poller(belay_runtime *runtime)
{
    belay_task *task;

    polling = false;
    EXPECT_EQ(belay_submit(runtime, &task, poll_for_cancel), 0);
    BLOCK_UNTIL(polling);
    belay_task_cancel(task);
    EXPECT_EQ(finish(task), 0);
}

TEST(a_cancel_reaches_a_polling_task_without_membarrier)
{
    refuse_call(SYS_membarrier);

    belay_runtime *runtime = start(listening(1));
    cancel_poller(runtime);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

TEST(also_if_that_is_refused_only_after_the_start)
{
    belay_config config = listening(1);

    config.overdue_ns = BELAY_OFF; /* so that no watchdog revokes the bias first */
    belay_runtime *runtime = start(config);
    refuse_call(SYS_membarrier);
    cancel_poller(runtime);
    cancel_poller(runtime);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

struct dawdle {
    char unused;
};

BELAY_STATIC_TASK(dawdle)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_yield());
    while (!test_reports(BELAY_REPORT_STALL) || !test_last_report(BELAY_REPORT_STALL).line) {
        test_nap(BELAY_MS(10));
        BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

TEST(a_stall_is_placed_without_process_vm_readv)
{
    belay_config config = {.workers = 1, .stall_ns = BELAY_MS(1), .on_error = test_hook};

    filter_calls(&(int){SYS_process_vm_readv}, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    EXPECT_EQ(belay_run(&config, dawdle), 0);
    EXPECT_CONTAINS(test_transcript(), "task dawdle at ");
}
