/*
 * Each way in which work passes from one worker to another, with the others ruled out:
 *
 * - only an idle worker steals, so a test of anything else may keep worker 1 busy;
 * - rescue needs a worker to go a millisecond without maintenance, and only the tests of rescue
 *   move the clock that far;
 * - balancing needs a long queue, which only its own test has.
 *
 * A test waits for its work to be done on worker 1, so a broken rule shows as a hang.
 */
#include "tests/support/manual_clock.h"

/* Worker 1 might come by once of its own accord, as it starts. It will not do so this often. */
enum { TIMES = 5 };

static struct test_gate gate = {.lock = PTHREAD_MUTEX_INITIALIZER};
static atomic_int started, ended;
static atomic_int moved; /* tasks that have ended on worker 1 */
static belay_stream *reader, *writer;

static void count_end(void)
{
    moved += belay_worker_index();
    ended++;
}

static void send_byte(void)
{
    EXPECT_EQ(write(belay_stream_fd(writer), "x", 1), 1);
}

enum wait { NOTHING, GATE, TIMER, BYTE, CANCEL };

struct job {
    enum wait wait;
    char byte;
};

BELAY_STATIC_TASK(job)
{
    BELAY_BEGIN;
    BELAY_DEFER(count_end());
    started++;
    if (self->wait == GATE)
        BELAY_AWAIT(test_gate_pass(&gate));
    if (self->wait == TIMER)
        BELAY_AWAIT(belay_sleep(BELAY_MS(100)));
    if (self->wait == BYTE)
        EXPECT_AWAIT(belay_read(reader, &self->byte, 1), 1);
    if (self->wait == CANCEL)
        BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

static atomic_bool busy;

struct keep_busy {
    int unused;
};

BELAY_STATIC_TASK(keep_busy)
{
    BELAY_BEGIN;
    for (busy = true;;)
        BELAY_AWAIT(belay_yield());
    BELAY_END;
}

/* Until the test's task ends. */
#define OCCUPY_WORKER_1()                                                   \
    do {                                                                    \
        BELAY_CHECK(belay_group_open(&self->load, .cancel_on_exit = true)); \
        BELAY_CHECK(belay_spawn_on(&self->load, 1, keep_busy));             \
        BLOCK_UNTIL(busy);                                                  \
    } while (0)

/*
 * Lets queued tasks reach their waits, and gives an idle worker 1 the chance to fall asleep. It
 * runs a task there first, or on a loaded machine an earlier unparking could take effect later.
 */
struct settle {
    int64_t turn_ns;
    belay_group group;
};

BELAY_STATIC_TASK(settle)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_yield());
    BELAY_CHECK(belay_spawn_on(&self->group, 1, test_give));
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_AWAIT(belay_call(test_pace, .turn_ns = self->turn_ns));
    test_nap(BELAY_MS(1));
    BELAY_END;
}

#define SHARING_TEST(name) \
    struct name {          \
        belay_group load;  \
        belay_group group; \
        int round;         \
    };                     \
    TEST_ON_MANUAL_CLOCK(name, 2)

/*
 * Makes a job ready and keeps the worker, for too short a time to count as stuck. A sleeper is
 * called by a hint, which it may miss, so this goes on until enough jobs in a row have moved.
 */
struct offer_jobs {
    enum wait wait;
    int taken;
    belay_group group;
};

BELAY_STATIC_TASK(offer_jobs)
{
    BELAY_BEGIN;
    while (self->taken < TIMES) {
        if (self->wait != NOTHING)
            BELAY_CHECK(belay_spawn(&self->group, job, .wait = self->wait));
        BELAY_AWAIT(belay_call(settle, .turn_ns = BELAY_US(2)));

        ended = 0;
        if (self->wait == NOTHING)
            BELAY_CHECK(belay_spawn(&self->group, job));
        else if (self->wait == GATE)
            test_gate_open(&gate);
        else
            belay_group_cancel(&self->group);
        for (int i = 0; i < 20 && !ended; i++) {
            test_nap(BELAY_US(200));
            test_advance(BELAY_US(20));
        }
        self->taken = ended ? self->taken + 1 : 0;
        while (!ended)
            BELAY_AWAIT(belay_yield());
        BELAY_AWAIT(belay_call(settle));
        BELAY_AWAIT(belay_join(&self->group));
    }
    BELAY_END;
}

SHARING_TEST(a_sleeper_is_unparked_to_steal_a_spawn)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(offer_jobs, .wait = NOTHING));
    BELAY_END;
}

SHARING_TEST(a_sleeper_is_unparked_to_steal_what_a_slow_task_wakes)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(offer_jobs, .wait = GATE));
    BELAY_END;
}

SHARING_TEST(a_sleeper_is_unparked_to_help_with_a_cancel)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(offer_jobs, .wait = CANCEL));
    BELAY_END;
}

/* Only worker 0 moves the clock, and in short turns, so it never looks stuck. */
struct yield_until_one_moves {
    bool passes_gate;
};

BELAY_STATIC_TASK(yield_until_one_moves)
{
    BELAY_BEGIN;
    if (self->passes_gate)
        BELAY_AWAIT(test_gate_pass(&gate));
    while (!moved && belay_worker_index() == 0) {
        test_advance(500);
        if (self->passes_gate)
            test_nap(BELAY_US(20)); /* or worker 1, whose sleep is real, would look overdue */
        BELAY_AWAIT(belay_yield());
    }
    moved = 1;
    BELAY_END;
}

/* A task with short turns wakes them, which by itself unparks nobody. */
SHARING_TEST(a_sleeper_is_unparked_to_steal_from_a_backlog)
{
    BELAY_BEGIN;
    for (; self->round < TIMES; self->round++) {
        moved = 0;
        for (int i = 0; i < 4; i++)
            BELAY_CHECK(belay_spawn(&self->group, yield_until_one_moves, .passes_gate = true));
        BELAY_AWAIT(belay_call(settle));
        for (int i = 0; i < 4; i++)
            test_gate_open(&gate);
        BELAY_AWAIT(belay_join(&self->group));
    }
    BELAY_END;
}

SHARING_TEST(a_busy_worker_takes_from_a_much_longer_queue)
{
    BELAY_BEGIN;
    OCCUPY_WORKER_1();
    for (int i = 0; i < 200; i++)
        BELAY_CHECK(belay_spawn(&self->group, yield_until_one_moves));
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_END;
}

SHARING_TEST(a_busy_worker_helps_with_a_cancel)
{
    BELAY_BEGIN;
    OCCUPY_WORKER_1();
    BELAY_CHECK(belay_spawn(&self->group, job, .wait = CANCEL));
    BELAY_AWAIT(belay_yield());
    belay_group_cancel(&self->group);
    BLOCK_UNTIL(moved);
    BELAY_END;
}

struct cancel {
    belay_group *group;
};

BELAY_STATIC_TASK(cancel)
{
    BELAY_BEGIN;
    belay_group_cancel(self->group);
    BELAY_END;
}

SHARING_TEST(the_worker_of_a_canceller_helps_with_the_cancel)
{
    BELAY_BEGIN;
    OCCUPY_WORKER_1();
    BELAY_CHECK(belay_spawn(&self->group, job, .wait = CANCEL));
    BELAY_AWAIT(belay_yield());
    BELAY_CHECK(belay_spawn_on(&self->load, 1, cancel, .group = &self->group));
    BLOCK_UNTIL(moved);
    BELAY_END;
}

static void stay_stuck_until(atomic_int *count, int wanted)
{
    while (*count < wanted) {
        test_advance(BELAY_MS(2));
        test_nap(BELAY_US(50));
    }
}

SHARING_TEST(a_busy_worker_rescues_a_queue)
{
    BELAY_BEGIN;
    OCCUPY_WORKER_1();
    BELAY_CHECK(belay_spawn(&self->group, job));
    stay_stuck_until(&moved, 1);
    BELAY_END;
}

SHARING_TEST(a_busy_worker_rescues_a_timer)
{
    BELAY_BEGIN;
    OCCUPY_WORKER_1();
    BELAY_CHECK(belay_spawn(&self->group, job, .wait = TIMER));
    BELAY_AWAIT(belay_yield());
    stay_stuck_until(&moved, 1);
    BELAY_END;
}

SHARING_TEST(a_busy_worker_rescues_a_completion)
{
    BELAY_BEGIN;
    OCCUPY_WORKER_1();
    BELAY_CHECK(belay_pipe(&reader, &writer));
    BELAY_DEFER(belay_stream_close(reader), belay_stream_close(writer));
    BELAY_CHECK(belay_spawn(&self->group, job, .wait = BYTE));
    BELAY_AWAIT(belay_call(settle, .turn_ns = BELAY_US(1)));
    send_byte();
    stay_stuck_until(&moved, 1);
    BELAY_END;
}

/* Nobody unparks worker 1 for a timer in the wheel of worker 0. */
SHARING_TEST(a_sleeper_wakes_by_itself_to_rescue)
{
    BELAY_BEGIN;
    for (; self->round < TIMES; self->round++) {
        BELAY_CHECK(belay_spawn(&self->group, job, .wait = TIMER));
        BELAY_AWAIT(belay_call(settle));
        stay_stuck_until(&ended, self->round + 1);
        BELAY_AWAIT(belay_call(test_pace));
    }
    BELAY_END;
}

static void *open_gate_once_all_sleep(void *unused)
{
    test_nap(BELAY_MS(20));
    test_gate_open(&gate);
    return unused;
}

static pthread_t opener;

SHARING_TEST(the_first_worker_to_wake_has_another_monitor_it)
{
    BELAY_BEGIN;
    for (; self->round < TIMES; self->round++) {
        BELAY_CHECK(belay_spawn(&self->group, job, .wait = TIMER));
        BELAY_AWAIT(belay_call(settle));
        opener = test_start_thread(open_gate_once_all_sleep, NULL);
        BELAY_AWAIT(test_gate_pass(&gate));
        test_join_thread(opener);
        stay_stuck_until(&ended, self->round + 1);
        BELAY_AWAIT(belay_call(test_pace));
    }
    BELAY_END;
}

struct poll_for_cancel {
    int unused;
};

BELAY_STATIC_TASK(poll_for_cancel)
{
    BELAY_BEGIN;
    started++;
    BLOCK_UNTIL(belay_is_cancelled());
    ended++;
    BELAY_END;
}

/* Both workers are held, so neither can rescue the other. */
struct hold_both_workers {
    belay_group group;
};

BELAY_STATIC_TASK(hold_both_workers)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, 1, poll_for_cancel));
    BLOCK_UNTIL(started);
    stay_stuck_until(&ended, 1);
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

SHARING_TEST(a_task_that_polls_meets_a_deadline_in_a_stuck_workers_wheel)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(BELAY_MS(10), belay_call(hold_both_workers)), -ETIMEDOUT);
    BELAY_END;
}

struct spawn_job {
    belay_group *group;
};

BELAY_STATIC_TASK(spawn_job)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(self->group, job, .wait = GATE));
    BELAY_END;
}

/* The clock stands still, so worker 0 cannot steal it. Worker 1 may not be idle yet at first. */
SHARING_TEST(a_task_comes_from_an_idle_worker_to_its_waker)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(test_pace));
    while (moved == ended) {
        BELAY_CHECK(belay_spawn_on(&self->group, 1, spawn_job, .group = &self->group));
        BLOCK_UNTIL(started > ended);
        test_nap(BELAY_MS(1));
        test_gate_open(&gate);
        BELAY_AWAIT(belay_join(&self->group));
    }
    BELAY_END;
}

/* The first read leaves the pipe with the driver of worker 1. Worker 0 is not idle. */
SHARING_TEST(a_reader_comes_to_the_worker_that_has_its_completion)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_pipe(&reader, &writer));
    BELAY_DEFER(belay_stream_close(reader), belay_stream_close(writer));
    BELAY_CHECK(belay_spawn_on(&self->group, 1, job, .wait = BYTE));
    BLOCK_UNTIL(started);
    BELAY_AWAIT(belay_call(settle));
    send_byte();
    BELAY_AWAIT(belay_join(&self->group));

    BELAY_CHECK(belay_spawn(&self->group, job, .wait = BYTE));
    BELAY_AWAIT(belay_yield());
    send_byte();
    BLOCK_UNTIL(moved == 2);
    BELAY_END;
}

struct end_when_told {
    int unused;
};

BELAY_STATIC_TASK(end_when_told)
{
    BELAY_BEGIN;
    BLOCK_UNTIL(ended);
    BELAY_END;
}

struct join_child_on_worker_1 {
    belay_group group;
};

BELAY_STATIC_TASK(join_child_on_worker_1)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, 1, end_when_told));
    BELAY_AWAIT(belay_join(&self->group));
    moved = belay_worker_index();
    BELAY_END;
}

SHARING_TEST(a_joiner_comes_to_the_worker_of_its_last_child)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, join_child_on_worker_1));
    BELAY_AWAIT(belay_yield());
    ended = 1;
    BLOCK_UNTIL(moved);
    BELAY_END;
}
