/* A child process inherits the signal mask of whichever thread starts it. */
#include "tests/sched/compose/common.h"

#include <signal.h>

static sigset_t own_mask;
static atomic_int hook_calls[BELAY_REPORT_STALL + 1];

static int expect_own_mask(void *unused)
{
    sigset_t mask;

    (void)unused;
    EXPECT_EQ(pthread_sigmask(SIG_BLOCK, NULL, &mask), 0);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&mask, number) != sigismember(&own_mask, number))
            FAIL("the mask differs in signal %d", number);
    return 0;
}

static void hook(const belay_report *report, void *context)
{
    expect_own_mask(context);
    hook_calls[report->kind]++;
}

static int report_from_job(void *context)
{
    belay_report_error(-EIO); /* to the default hook, since this is no worker */
    return expect_own_mask(context);
}

struct visit_threads {
    char unused;
};

BELAY_STATIC_TASK(visit_threads)
{
    BELAY_BEGIN;
    expect_own_mask(NULL);
    BELAY_AWAIT(belay_blocking(report_from_job, NULL));
    belay_report_error(-EIO);
    EXPECT_EQ(hook_calls[BELAY_REPORT_ERROR], 1);
    BLOCK_UNTIL(hook_calls[BELAY_REPORT_STALL]); /* on the watchdog */
    expect_own_mask(NULL);
    BELAY_END;
}

static void visit_with_blocked(int number)
{
    belay_task *task;

    sigemptyset(&own_mask);
    sigaddset(&own_mask, number);
    EXPECT_EQ(pthread_sigmask(SIG_SETMASK, &own_mask, NULL), 0);

    belay_runtime *runtime =
        start((belay_config){.workers = 1, .stall_ns = BELAY_MS(1), .on_error = hook});
    EXPECT_EQ(belay_submit(runtime, &task, visit_threads), 0);
    EXPECT_EQ(finish(task), 0);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    expect_own_mask(NULL);
}

TEST(tasks_jobs_and_hooks_have_the_mask_of_the_thread_that_started_the_runtime)
{
    visit_with_blocked(SIGUSR1);
}

TEST(a_program_that_blocks_sigpipe_keeps_it_blocked)
{
    visit_with_blocked(SIGPIPE);
}
