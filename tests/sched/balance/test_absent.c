/*
 * Workers that do not get their CPU, and a lock whose holder does not. A signal's handler keeps a
 * sleeper from going on. Each test waits for work to be done meanwhile, so a fault shows as a hang.
 */
#include <signal.h>

#include "io/driver/driver.h"
#include "sched/ready/unpark.h"
#include "tests/support/manual_clock.h"

/* One to freeze, one to keep busy, two to monitor them, and one to spare. */
enum { WORKERS = 5 };

static belay_runtime *runtime;
static belay_task *task;
static belay_stream *reader, *writer;
static pthread_t threads[WORKERS];
static struct test_gate gates[WORKERS];
static atomic_int stationed, holding, home = -1;
static atomic_bool frozen, over, ended;

static void pass_time(void)
{
    test_advance(BELAY_MS(2));
    test_nap(BELAY_US(200));
}

#define PASS_TIME_UNTIL(condition) \
    while (!(condition))           \
    pass_time()

/* The clock only creeps, to end the probe of any thief. */
#define SETTLE_UNTIL(condition)                   \
    for (; !(condition); test_nap(BELAY_US(100))) \
    test_advance(workers_in(BELAY__SEARCHING) ? BELAY_US(1) : 0)

/* Time passes only while all sleep, so that it makes none of them late. */
#define REST_UNTIL(condition)                     \
    for (; !(condition); test_nap(BELAY_US(100))) \
    test_advance(workers_in(BELAY__ASLEEP) == WORKERS ? BELAY_MS(2) : BELAY_US(1))

/* Only in its driver's sleep, where it holds no lock. */
static void stay_frozen(int signal)
{
    struct belay__io *io = (struct belay__io *)belay__this_worker->driver;
    int error = errno;

    (void)signal;
    if (io->worker_sleeps && !ck_spinlock_fas_locked(&io->delivery_lock)) {
        frozen = true;
        BLOCK_UNTIL(over);
    }
    errno = error;
}

static void freeze(int worker)
{
    test_nap(BELAY_MS(50)); /* a sleeper that has yet to see an old wake would scan by chance */
    EXPECT_EQ(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stay_frozen}, NULL), 0);
    for (; !frozen; test_nap(BELAY_MS(1)))
        EXPECT_EQ(pthread_kill(threads[worker], SIGUSR1), 0);
}

static unsigned workers_in(enum belay__mode mode)
{
    return belay__idle_count(runtime->idle_counts, mode);
}

static bool all_sleep_for_good(void)
{
    for (int i = 0; i < WORKERS; i++)
        if (runtime->workers[i]->expected_ns != BELAY_FOREVER ||
            runtime->workers[i]->mode != BELAY__ASLEEP)
            return false;
    return true;
}

enum wait { CANCEL, TIMER, BYTE };

struct job {
    enum wait wait;
    char byte;
};

BELAY_STATIC_TASK(job)
{
    BELAY_BEGIN;
    BELAY_DEFER(ended = true);
    home = belay_worker_index();
    if (self->wait == BYTE) {
        BELAY_CHECK(belay_pipe(&reader, &writer));
        BELAY_DEFER(belay_stream_close(reader), belay_stream_close(writer));
        EXPECT_AWAIT(belay_read(reader, &self->byte, 1), 1);
    } else {
        BELAY_AWAIT(belay_sleep(self->wait == TIMER ? BELAY_MS(50) : BELAY_FOREVER));
    }
    BELAY_END;
}

/* Keeps its worker from when its gate opens. */
struct station {
    int unused;
};

BELAY_STATIC_TASK(station)
{
    BELAY_BEGIN;
    threads[belay_worker_index()] = pthread_self();
    stationed++;
    BELAY_AWAIT(test_gate_pass(&gates[belay_worker_index()]));
    holding++;
    BLOCK_UNTIL(over);
    BELAY_END;
}

struct stations {
    belay_group group;
};

BELAY_STATIC_TASK(stations)
{
    BELAY_BEGIN;
    for (unsigned i = 0; i < WORKERS; i++)
        BELAY_CHECK(belay_spawn_on(&self->group, i, station));
    BELAY_END;
}

/* Returns once a job waits, and all the workers sleep for good. */
static void start(enum wait wait)
{
    for (int i = 0; i < WORKERS; i++)
        gates[i] = TEST_GATE_INIT;
    EXPECT_EQ(belay_runtime_start(&runtime, test_stop_clock(WORKERS)), 0);
    EXPECT_EQ(belay_runtime_spawn(runtime, stations), 0);
    SETTLE_UNTIL(stationed == WORKERS && workers_in(BELAY__ASLEEP) == WORKERS);
    REST_UNTIL(all_sleep_for_good());
    EXPECT_EQ(belay_submit(runtime, &task, job, .wait = wait), 0);
    SETTLE_UNTIL(home >= 0 && workers_in(BELAY__ASLEEP) == WORKERS);
    REST_UNTIL(wait == TIMER || all_sleep_for_good());
}

static void stop(void)
{
    over = true;
    test_clock_step_ns = BELAY_US(1);
    belay_task_release(task);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    test_clock_ns = 0; /* Check times the test */
}

static void hold(int worker)
{
    test_gate_open(&gates[worker]);
    BLOCK_UNTIL(holding);
}

TEST(a_cancel_reaches_the_task_of_a_frozen_sleeper)
{
    start(CANCEL);
    freeze(home);
    belay_task_cancel(task);
    PASS_TIME_UNTIL(ended);
    stop();
}

TEST(the_timer_of_a_frozen_sleeper_fires)
{
    start(TIMER);
    freeze(home);
    PASS_TIME_UNTIL(ended);
    stop();
}

/* Monitors are chosen from the workers after the busy one, so the frozen one is not unparked. */
TEST(the_completion_of_a_frozen_sleeper_is_delivered)
{
    start(BYTE);
    freeze(home);
    hold((home + 1) % WORKERS);
    EXPECT_EQ(write(belay_stream_fd(writer), "x", 1), 1);
    /* Slowly, or a monitor would be late, and the frozen one might be unparked to succeed it. */
    for (; runtime->workers[home]->mode == BELAY__ASLEEP; test_nap(BELAY_MS(50)))
        test_advance(BELAY_US(500));
    PASS_TIME_UNTIL(ended);
    stop();
}

TEST(a_frozen_worker_stops_counting_as_a_searcher)
{
    start(CANCEL);
    freeze(home);
    EXPECT(belay__lock_and_unpark(runtime->workers[home]));
    EXPECT(!belay__needs_searcher(runtime));
    hold((home + 1) % WORKERS);
    PASS_TIME_UNTIL(belay__needs_searcher(runtime));
    stop();
}

TEST(a_stuck_worker_is_rescued_though_a_monitor_is_frozen)
{
    int monitor = 0;

    start(TIMER);
    hold(home);
    test_nap(
        BELAY_MS(60)); /* the sleepers that backed up its timer wake, and leave it to monitors */
    SETTLE_UNTIL(workers_in(BELAY__MONITORING) == BELAY__MONITORS && !workers_in(BELAY__SEARCHING));
    while (runtime->workers[monitor]->mode != BELAY__MONITORING)
        monitor = (monitor + 1) % WORKERS;
    freeze(monitor);
    PASS_TIME_UNTIL(ended);
    stop();
}

TEST(no_worker_of_an_idle_runtime_is_left_to_wake)
{
    start(TIMER);
    PASS_TIME_UNTIL(ended);
    REST_UNTIL(all_sleep_for_good());
    stop();
}

static atomic_int rounds;

struct count_rounds {
    int unused;
};

BELAY_STATIC_TASK(count_rounds)
{
    BELAY_BEGIN;
    for (; !over; rounds++)
        BELAY_AWAIT(belay_yield());
    BELAY_END;
}

struct leave_job_queued {
    belay_group group;
};

BELAY_STATIC_TASK(leave_job_queued)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, 1, count_rounds));
    BLOCK_UNTIL(rounds);
    BELAY_CHECK(belay_spawn(&self->group, job));
    holding++;
    BLOCK_UNTIL(over);
    BELAY_END;
}

struct stick_worker_0 {
    belay_group group;
};

BELAY_STATIC_TASK(stick_worker_0)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, 0, leave_job_queued));
    BELAY_END;
}

TEST(a_rescuer_passes_a_held_lock_and_comes_back)
{
    EXPECT_EQ(belay_runtime_start(&runtime, test_stop_clock(2)), 0);
    EXPECT_EQ(belay_submit(runtime, &task, stick_worker_0), 0);
    BLOCK_UNTIL(holding);

    belay__worker_lock(runtime->workers[0]);
    for (int scans = 0; scans < 5; scans++) {
        test_advance(BELAY_MS(2));
        int wanted = rounds + TEST_MAINTAINED;
        BLOCK_UNTIL(rounds > wanted);
    }
    EXPECT_EQ(home, -1);
    belay__worker_unlock(runtime->workers[0]);
    PASS_TIME_UNTIL(home == 1);
    stop();
}
