/*
 * Blocking jobs that compute. The process keeps to one CPU, so two jobs are a crowd.
 */
#include "sched/runtime/crowding.h"

#include <sched.h>
#include <sys/resource.h>

#include "tests/support/tasks.h"

enum { JOBS = 6, LOWEST = 19 };

static atomic_int begun, demoted;
static int own_priority;

static int priority(void)
{
    return getpriority(PRIO_PROCESS, 0);
}

static int compute_until_demoted(void *unused)
{
    bool counted = false;

    (void)unused;
    EXPECT_EQ(priority(), own_priority);
    while (demoted < JOBS - 1) {
        if (!counted && priority() == LOWEST) {
            counted = true;
            demoted++;
        }
        if (counted)
            test_nap(BELAY_MS(1));
    }
    return 0;
}

/* It computes until the pool knows it for that, and afterwards blocks until all have begun. */
static int compute_or_meet(void *meets)
{
    EXPECT_EQ(priority(), own_priority);
    if (!meets) {
        test_compute(BELAY_US(300));
        return 0;
    }
    begun++;
    while (begun < JOBS)
        test_nap(BELAY_MS(50));
    return 0;
}

struct client {
    int (*function)(void *context);
    void *context;
};

BELAY_STATIC_TASK(client)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_blocking(self->function, self->context));
    BELAY_END;
}

struct two_waves {
    int (*first)(void *context);
    int first_count;
    belay_group group;
};

BELAY_STATIC_TASK(two_waves)
{
    BELAY_BEGIN;
    for (int i = 0; i < self->first_count; i++)
        BELAY_CHECK(belay_spawn(&self->group, client, .function = self->first));
    BELAY_AWAIT(belay_join(&self->group));
    for (int i = 0; i < JOBS; i++)
        BELAY_CHECK(
            belay_spawn(&self->group, client, .function = compute_or_meet, .context = self));
    BELAY_END;
}

static void run_waves(int (*first)(void *context), int count)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    own_priority = priority();
    if (own_priority == LOWEST || sched_setaffinity(0, sizeof one, &one) != 0)
        test_skip("needs one CPU, and a priority that can be lowered");
    EXPECT_EQ(belay_run(test_config(1), two_waves, .first = first, .first_count = count), 0);
    EXPECT_EQ(begun, JOBS);
}

TEST(long_jobs_are_demoted_but_the_next_ones_are_not)
{
    run_waves(compute_until_demoted, JOBS);
    EXPECT_EQ(demoted, JOBS - 1);
}

TEST(metered_jobs_that_wait_for_each_other_all_begin)
{
    run_waves(compute_or_meet, 200);
}

TEST(jobs_that_compute_run_one_for_each_cpu)
{
    struct belay__crowding crowding = {.cpus = 2};
    struct belay__usage usages[2] = {0};

    belay__crowding_learn(&crowding, compute_or_meet, true);
    for (int i = 0; i < 2; i++) {
        EXPECT(!belay__crowding_holds_back(&crowding, compute_or_meet));
        belay__crowding_begin_job(&crowding, &usages[i], compute_or_meet);
    }
    EXPECT(belay__crowding_holds_back(&crowding, compute_or_meet));
    EXPECT(!belay__crowding_holds_back(&crowding, compute_until_demoted));
    belay__crowding_end_job(&crowding, &usages[0]);
    EXPECT(!belay__crowding_holds_back(&crowding, compute_or_meet));
}

TEST(a_metered_job_that_polls_soon_holds_back_no_other)
{
    struct belay__crowding crowding = {.cpus = 1};
    struct belay__usage usage;

    (void)belay__usage_init(&usage);
    belay__crowding_learn(&crowding, compute_or_meet, true);
    belay__crowding_begin_job(&crowding, &usage, compute_or_meet);
    for (int i = 0; i < 5; i++) {
        test_compute(BELAY_US(20));
        belay__crowding_review(&crowding, &usage);
    }
    EXPECT(!belay__crowding_holds_back(&crowding, compute_or_meet));
}

TEST(a_job_that_sleeps_has_not_computed)
{
    struct belay__usage_mark mark = belay__usage_mark();

    test_nap(BELAY_MS(20));
    EXPECT(!belay__computed_since(mark));
}
