/*
 * What a runtime costs when it has little to do: wake-ups, timers and memory.
 */
#include <sys/resource.h>

#include "sched/ready/timers.h"
#include "sched/state/worker.h"
#include "tests/support/sockets.h"
#include "tests/support/tasks.h"

static struct test_tally tally;

/* How often the process's threads have gone to sleep. */
static long sleeps(void)
{
    struct rusage usage;

    EXPECT_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_nvcsw;
}

struct sleep_for_an_hour {
    int unused;
};

BELAY_STATIC_TASK(sleep_for_an_hour)
{
    BELAY_BEGIN;
    tally.parked++;
    BELAY_AWAIT(belay_sleep(TEST_HOUR));
    BELAY_END;
}

static bool stays_quiet(void)
{
    long sleeps_before = sleeps();
    int64_t cpu_before_ns = cpu_time_ns();

    test_nap(BELAY_MS(100));
    /* One sleep is this thread's, and ThreadSanitizer has a thread that wakes as often. */
    return sleeps() - sleeps_before <= 3 && cpu_time_ns() - cpu_before_ns < BELAY_MS(2);
}

TEST_ON_WORKERS(an_idle_runtime_falls_silent)
{
    belay_runtime *runtime;

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(workers)), 0);
    EXPECT_EQ(belay_runtime_spawn(runtime, sleep_for_an_hour), 0);
    BLOCK_UNTIL(tally.parked && stays_quiet() && stays_quiet());
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

enum { HAND_OFFS = 100000 };

struct rally {
    struct test_gate *mine;
    struct test_gate *theirs;
    int strokes;
};

BELAY_STATIC_TASK(rally)
{
    BELAY_BEGIN;
    for (; self->strokes < HAND_OFFS / 2; self->strokes++) {
        BELAY_AWAIT(test_gate_pass(self->mine));
        test_gate_open(self->theirs);
        /* Slow turns part the two, and they must find each other again. */
        if (self->strokes % 5000 < 10)
            test_compute(BELAY_US(50));
    }
    BELAY_END;
}

struct hand_offs_do_not_wake_a_worker_each {
    struct test_gate gates[2];
    belay_group group;
    long sleeps_before;
};

TEST_TASK(hand_offs_do_not_wake_a_worker_each)
{
    BELAY_BEGIN;
#if defined(BELAY__ASAN) || defined(BELAY__TSAN)
    test_skip("under a sanitizer, no turn is short");
#endif
    self->gates[0] = self->gates[1] = TEST_GATE_INIT;
    self->sleeps_before = sleeps();
    test_gate_open(&self->gates[0]);
    for (int i = 0; i < 2; i++)
        BELAY_CHECK(belay_spawn(&self->group, rally, .mine = &self->gates[i],
                                .theirs = &self->gates[1 - i]));
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_LT(sleeps() - self->sleeps_before, HAND_OFFS / 20);
    BELAY_END;
}

static size_t armed_timers(void)
{
    size_t count = 0;

    for (unsigned i = 0; i < belay_worker_count(); i++) {
        struct belay__worker *worker = belay_runtime_current()->workers[i];

        belay__worker_lock(worker);
        count += belay__timers_armed(worker);
        belay__worker_unlock(worker);
    }
    return count;
}

static size_t slabs_here(void)
{
    size_t count = 0;

    for (belay_link *link = belay__this_worker->pool.mapped.first; link; link = link->next)
        count++;
    return count;
}

enum { PENDING = 100, FEW_SLABS = 12 };

struct finish_in_time {
    int round;
};

BELAY_STATIC_TASK(finish_in_time)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(1000); self->round++)
        BELAY_AWAIT(belay_timeout(TEST_HOUR, belay_yield()));
    EXPECT_LT(slabs_here(), FEW_SLABS);
    BELAY_END;
}

struct timeouts_that_never_fire_leave_nothing_behind {
    belay_group group;
};

TEST_TASK(timeouts_that_never_fire_leave_nothing_behind)
{
    BELAY_BEGIN;
    for (int i = 0; i < PENDING; i++)
        BELAY_CHECK(belay_spawn(&self->group, finish_in_time));
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(armed_timers(), 0);

    for (int i = 0; i < PENDING; i++)
        BELAY_CHECK(belay_spawn(&self->group, sleep_for_an_hour));
    BELAY_CHECK(belay_group_set_deadline(&self->group, belay_now() + TEST_HOUR));
    AWAIT_UNTIL(armed_timers() == PENDING + 1);
    belay_group_cancel_with(&self->group, .grace_ns = TEST_HOUR);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(armed_timers(), 0);
    BELAY_END;
}

struct hold_worker {
    atomic_bool *until;
};

BELAY_STATIC_TASK(hold_worker)
{
    BELAY_BEGIN;
    BLOCK_UNTIL(*self->until);
    BELAY_END;
}

struct move_away {
    int from;
    belay_group *holders;
    atomic_bool *moved;
};

BELAY_STATIC_TASK(move_away)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(self->holders, self->from, hold_worker, .until = self->moved));
    while (belay_worker_index() == self->from)
        BELAY_AWAIT(belay_yield());
    BELAY_END;
}

struct time_moves {
    belay_group holders;
    atomic_bool moved;
    int round;
};

BELAY_STATIC_TASK(time_moves)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(20); self->round++) {
        self->moved = false;
        BELAY_CHECK(belay_group_open(&self->holders));
        BELAY_AWAIT(
            belay_timeout(TEST_HOUR, belay_call(move_away, .from = belay_worker_index(),
                                                .holders = &self->holders, .moved = &self->moved)));
        EXPECT_EQ(armed_timers(), 0);
        self->moved = true;
        BELAY_AWAIT(belay_join(&self->holders));
    }
    BELAY_END;
}

TEST(a_timeout_that_ends_on_another_worker_leaves_no_timer)
{
    EXPECT_EQ(belay_run(test_config(2), time_moves), 0);
    EXPECT_EQ(belay_run(test_config(8), time_moves), 0);
}
