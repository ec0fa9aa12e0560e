/*
 * The simulation: its clock, its seeded choices and its faults.
 */
#include <belay/test.h>
#include <time.h>

#include "tests/support/tasks.h"

struct long_nap {
    int64_t started_ns;
    int status;
};

BELAY_STATIC_TASK(long_nap)
{
    BELAY_BEGIN;
    self->started_ns = belay_now();
    BELAY_CATCH(self->status, belay_timeout(BELAY_SEC(86400), belay_sleep(BELAY_FOREVER)));
    EXPECT_EQ(self->status, -ETIMEDOUT);
    EXPECT_GE(belay_now() - self->started_ns, BELAY_SEC(86400));
    EXPECT_LE(belay_now() - self->started_ns, BELAY_SEC(86400) + BELAY_US(20));
    BELAY_RETURN(7);
    BELAY_END;
}

TEST(the_clock_jumps_when_everything_waits)
{
    EXPECT_EQ(belay_simulate(NULL, long_nap), 7);
}

struct yield_for_ever {
    char unused;
};

BELAY_STATIC_TASK(yield_for_ever)
{
    BELAY_BEGIN;
    for (;;)
        BELAY_AWAIT(belay_yield());
    BELAY_END;
}

struct time_a_busy_loop {
    char unused;
};

BELAY_STATIC_TASK(time_a_busy_loop)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_timeout(BELAY_MS(1), belay_call(yield_for_ever)));
    BELAY_END;
}

TEST(time_passes_for_a_task_that_never_waits)
{
    EXPECT_EQ(belay_simulate(NULL, time_a_busy_loop), -ETIMEDOUT);
}

enum { MESSAGE_BYTES = 5000, TALKERS = 3 };

/* A digest of everything that happened, in order. */
struct history {
    uint64_t digest;
    int reads;
};

struct talker {
    belay_stream *stream;
    char letter;
    char message[MESSAGE_BYTES];
};

BELAY_STATIC_TASK(talker)
{
    BELAY_BEGIN;
    memset(self->message, self->letter, sizeof self->message);
    BELAY_AWAIT(belay_write(self->stream, self->message, sizeof self->message));
    BELAY_END;
}

struct conversation {
    struct history *history;
    belay_stream *near, *far;
    belay_group talkers;
    char received[TALKERS * MESSAGE_BYTES];
    size_t size;
    int count;
};

BELAY_STATIC_TASK(conversation)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_stream_pair(&self->near, &self->far));
    BELAY_DEFER(belay_stream_close(self->near), belay_stream_close(self->far));
    belay_group_open(&self->talkers, .policy = BELAY_SUPERVISE);
    for (int i = 0; i < TALKERS; i++)
        BELAY_CHECK(belay_spawn(&self->talkers, talker, .stream = self->far, .letter = (char)i));
    for (; self->size < sizeof self->received; self->size += (size_t)self->count) {
        BELAY_AWAIT_INTO(self->count, belay_read(self->near, self->received + self->size,
                                                 sizeof self->received - self->size));
        if (self->count == 0)
            BELAY_RETURN(-ECONNRESET);
        self->history->reads++;
        self->history->digest = self->history->digest * 31 + (uint64_t)belay_now() +
                                (uint64_t)self->count + (uint64_t)self->received[self->size];
    }
    for (size_t i = 0; i < sizeof self->received; i++)
        EXPECT_EQ(self->received[i], self->received[i - i % MESSAGE_BYTES]);
    BELAY_END;
}

static struct history converse(uint64_t seed)
{
    struct history history = {0};

    EXPECT_EQ(belay_simulate(&(belay_simulation){.seed = seed}, conversation, .history = &history),
              0);
    return history;
}

TEST(a_seed_replays_its_run_and_other_seeds_differ)
{
    uint64_t previous = 0;
    int changes = 0;
    int most_reads = 0;

    for (uint64_t seed = 0; seed < 40; seed++) {
        struct history history = converse(seed);

        EXPECT_EQ(converse(seed).digest, history.digest);
        changes += history.digest != previous;
        previous = history.digest;
        most_reads = history.reads > most_reads ? history.reads : most_reads;
    }
    EXPECT_GT(changes, 30);
    EXPECT_GT(most_reads, TALKERS); /* so some were short */
}

TEST(sockets_are_reset_on_request)
{
    struct history history = {0};
    belay_simulation simulation = {.reset_one_in = 1, .on_error = test_hook};

    EXPECT_EQ(belay_simulate(&simulation, conversation, .history = &history), -ECONNRESET);
}

struct take_both {
    belay_mutex *first, *second;
};

BELAY_STATIC_TASK(take_both)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_mutex_lock(self->first));
    BELAY_DEFER(belay_mutex_unlock(self->first));
    BELAY_AWAIT(belay_mutex_lock(self->second));
    belay_mutex_unlock(self->second);
    BELAY_END;
}

struct lock_both_ways {
    belay_mutex left, right;
    belay_group group;
};

BELAY_STATIC_TASK(lock_both_ways)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, take_both, .first = &self->left, .second = &self->right));
    BELAY_CHECK(belay_spawn(&self->group, take_both, .first = &self->right, .second = &self->left));
    BELAY_END;
}

TEST(some_seed_finds_a_deadlock_and_names_its_awaits)
{
    belay_simulation simulation = {.on_error = test_hook};
    int status;

    while ((status = belay_simulate(&simulation, lock_both_ways)) == 0)
        EXPECT_LT(++simulation.seed, 200);
    EXPECT_EQ(status, -EDEADLK);
    EXPECT_CONTAINS(test_transcript(), "take_both at " __FILE__);
    EXPECT_CONTAINS(test_complaints(), "cannot come");
    const char *dump = test_last_report(BELAY_REPORT_ERROR).details;
    EXPECT_CONTAINS(dump, "task take_both, waiting");
    EXPECT_CONTAINS(dump, "wait mutex");
    EXPECT_CONTAINS(dump, "hold mutex");
    EXPECT_EQ(belay_simulate(&simulation, lock_both_ways), -EDEADLK);
}

static int slow_job(void *context)
{
    (void)context;
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    return 5;
}

struct use_the_pool {
    int value;
};

BELAY_STATIC_TASK(use_the_pool)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->value, belay_timeout(BELAY_SEC(3600), belay_blocking(slow_job, NULL)));
    BELAY_RETURN(self->value);
    BELAY_END;
}

TEST(a_blocking_job_is_neither_a_deadlock_nor_jumped_over)
{
    EXPECT_EQ(belay_simulate(NULL, use_the_pool), 5);
}
