/* Signals as a wait. Every signal goes to the test's own process. */
#include "tests/sched/compose/common.h"

static belay_signals *catch_user_signals(void)
{
    belay_signals *signals;

    EXPECT_EQ(belay_signals_open(&signals, SIGUSR1, SIGUSR2, SIGUSR1), 0);
    return signals;
}

struct next {
    belay_signals *signals;
    int number;
};

BELAY_STATIC_TASK(next)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->number, belay_signals_wait(self->signals));
    BELAY_RETURN(self->number);
    BELAY_END;
}

struct catch_up {
    belay_signals *signals;
};

BELAY_STATIC_TASK(catch_up)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(0, belay_signals_wait(self->signals)), -ETIMEDOUT);
    EXPECT_AWAIT(belay_signals_wait(self->signals), SIGUSR1);
    EXPECT_AWAIT(belay_signals_wait(self->signals), SIGUSR2);
    EXPECT_AWAIT(belay_signals_wait(self->signals), SIGUSR1);
    EXPECT_AWAIT(belay_signals_wait(self->signals), SIGUSR1);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_signals_wait(self->signals)), -ETIMEDOUT);
    BELAY_END;
}

TEST_ON_WORKERS(each_subscription_gets_every_signal_that_came_while_nobody_waited)
{
    int descriptors = count_descriptors();
    belay_signals *one = catch_user_signals(), *other = catch_user_signals();

    for (int i = 0; i < 3; i++)
        raise(SIGUSR1);
    raise(SIGUSR2);
    EXPECT_RUNS(listening(workers), catch_up, .signals = one);
    EXPECT_RUNS(listening(workers), catch_up, .signals = other);
    belay_signals_close(one);
    belay_signals_close(other);
    EXPECT_EQ(count_descriptors(), descriptors);
}

static void *signal_after_a_rest(void *thread)
{
    test_nap(BELAY_MS(200));
    pthread_kill(*(pthread_t *)thread, SIGUSR1);
    return NULL;
}

/* ThreadSanitizer runs a handler only in a call that it knows. */
TEST(a_signal_to_the_thread_that_waits_in_belay_run_is_heard)
{
    belay_signals *signals = catch_user_signals();
    pthread_t self = pthread_self();
    pthread_t sender = test_start_thread(signal_after_a_rest, &self);

    EXPECT_EQ(belay_run(&(belay_config){.workers = 1}, next, .signals = signals), SIGUSR1);
    test_join_thread(sender);
    belay_signals_close(signals);
}

TEST_ON_WORKERS(a_signal_to_the_process_wakes_tasks_of_two_runtimes)
{
    belay_runtime *runtimes[2];
    belay_signals *signals[2];
    belay_task *tasks[2];

    for (int i = 0; i < 2; i++) {
        runtimes[i] = start(listening(workers));
        EXPECT_EQ(belay_signals_open(&signals[i], SIGTERM), 0);
    }
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 2; i++) {
            EXPECT_EQ(belay_submit(runtimes[i], &tasks[i], next, .signals = signals[i]), 0);
            EXPECT_EQ(belay_task_wait_blocking(tasks[i], BELAY_MS(1), NULL), -ETIMEDOUT);
        }
        kill(getpid(), SIGTERM);
        for (int i = 0; i < 2; i++)
            EXPECT_EQ(finish(tasks[i]), SIGTERM);
    }
    for (int i = 0; i < 2; i++) {
        EXPECT_EQ(belay_runtime_stop(runtimes[i], BELAY_FOREVER), 0);
        belay_signals_close(signals[i]);
    }
}

enum { SIGNALS = 10000 };

static void *raise_many(void *unused)
{
    for (int i = 0; i < test_rounds(SIGNALS); i++) {
        raise(SIGUSR1);
        test_compute(a_moment_ns() / 2);
    }
    return unused;
}

struct tally {
    belay_signals *signals;
    pthread_t thread;
    int count, status;
};

BELAY_STATIC_TASK(tally)
{
    BELAY_BEGIN;
    self->signals = catch_user_signals();
    BELAY_DEFER(belay_signals_close(self->signals));
    EXPECT_EQ(pthread_create(&self->thread, NULL, raise_many, NULL), 0);
    while (self->count < test_rounds(SIGNALS)) {
        /* With no timeout, a lost wake hangs. */
        BELAY_CATCH(self->status,
                    belay_timeout(test_random_below(2) ? a_moment_ns() : BELAY_FOREVER,
                                  belay_signals_wait(self->signals)));
        EXPECT(self->status == SIGUSR1 || self->status == -ETIMEDOUT);
        self->count += self->status == SIGUSR1;
    }
    pthread_join(self->thread, NULL);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_signals_wait(self->signals)), -ETIMEDOUT);
    BELAY_END;
}

TEST_ON_WORKERS(signals_on_a_thread_of_the_program_are_neither_lost_nor_repeated_by_timeouts)
{
    EXPECT_RUNS(listening(workers), tally);
}

static volatile sig_atomic_t own_catches;

static void own_handler(int number)
{
    (void)number;
    own_catches++;
}

TEST(the_earlier_action_returns_with_the_last_close_and_after_a_failure)
{
    static const int refused[] = {SIGKILL, SIGSTOP, SIGSEGV, 0, -1, NSIG};
    int descriptors = count_descriptors();

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = own_handler}, NULL);
    belay_signals *one = catch_user_signals(), *other = catch_user_signals();
    belay_signals_close(one);
    raise(SIGUSR1);
    EXPECT_EQ(own_catches, 0);
    belay_signals_close(other);

    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        EXPECT_EQ(belay_signals_open(&one, SIGUSR1, refused[i]), -EINVAL);
    EXPECT_EQ(belay_signals_open_array(&one, refused, 0), -EINVAL);
    raise(SIGUSR1);
    EXPECT_EQ(own_catches, 1);
    EXPECT_EQ(count_descriptors(), descriptors);
}

struct close_under {
    belay_signals *signals;
    belay_group group;
};

struct closer {
    belay_signals *signals;
};

BELAY_STATIC_TASK(closer)
{
    BELAY_BEGIN;
    belay_signals_close(self->signals);
    BELAY_END;
}

BELAY_STATIC_TASK(close_under)
{
    BELAY_BEGIN;
    raise(SIGUSR1);
    self->signals = catch_user_signals();
    /* Serial, so the child runs only once the wait has begun. */
    BELAY_CHECK(belay_group_open(&self->group, .serial = true));
    BELAY_CHECK(belay_spawn(&self->group, closer, .signals = self->signals));
    EXPECT_AWAIT(belay_signals_wait(self->signals), -EBADF);
    BELAY_END;
}

TEST_ON_WORKERS(a_wait_hears_no_earlier_signal_and_ends_with_its_subscription)
{
    belay_signals *earlier = catch_user_signals();

    EXPECT_RUNS(listening(workers), close_under);
    belay_signals_close(earlier);
}
