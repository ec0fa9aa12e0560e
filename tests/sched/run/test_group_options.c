/*
 * The policies and other options of a group.
 */
#include "tests/support/tasks.h"

static struct test_tally tally;
static atomic_int runs;

struct a_supervised_failure_goes_to_the_hook {
    belay_group group;
};

TEST_TASK(a_supervised_failure_goes_to_the_hook)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_SUPERVISE));
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
    BELAY_CHECK(belay_spawn(&self->group, test_give, .status = -EIO));
    AWAIT_UNTIL(test_reports(BELAY_REPORT_ERROR));
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EIO);
    BELAY_CHECK(belay_spawn(&self->group, test_give, .runs = &runs));
    AWAIT_UNTIL(runs);
    belay_group_cancel(&self->group);
    EXPECT_AWAIT(belay_join(&self->group), 0);
    EXPECT_EQ(tally.cause, BELAY_BY_CALLER);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 1);
    BELAY_END;
}

struct a_bad_policy_fails_the_spawns_and_the_join {
    belay_group group;
};

TEST_TASK(a_bad_policy_fails_the_spawns_and_the_join)
{
    BELAY_BEGIN;
    EXPECT_EQ(belay_group_open(&self->group, .policy = (belay_policy)9), -EINVAL);
    EXPECT_EQ(belay_spawn(&self->group, test_give, .runs = &runs), -EINVAL);
    EXPECT_AWAIT(belay_join(&self->group), -EINVAL);
    EXPECT_EQ(runs, 0);
    EXPECT_EQ(belay_spawn(&self->group, test_give), 0);
    BELAY_END;
}

/* The second of three candidates ends with `status`, unless that is BELAY_CANCELLED. */
struct race_three {
    int status;
    belay_group group;
};

BELAY_STATIC_TASK(race_three)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_RACE));
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally));
    if (self->status != BELAY_CANCELLED)
        BELAY_CHECK(belay_spawn(&self->group, test_give, .status = self->status));
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &tally, .cleanup_ns = BELAY_MS(2)));
    EXPECT_AWAIT(belay_join(&self->group), self->status);
    EXPECT_EQ(belay_group_winner(&self->group), self->status == BELAY_CANCELLED ? -1 : 1);
    EXPECT_EQ(tally.ended, tally.parked);
    BELAY_END;
}

struct the_first_to_end_decides_a_race {
    int unused;
};

TEST_TASK(the_first_to_end_decides_a_race)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(race_three, .status = 7));
    EXPECT_EQ(tally.cause, BELAY_BY_WINNER);
    BELAY_AWAIT(belay_call(race_three, .status = -EIO));
    BELAY_AWAIT(belay_timeout(BELAY_MS(1), belay_call(race_three, .status = BELAY_CANCELLED)));
    EXPECT_EQ(tally.cancelled, 6);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 0);
    BELAY_END;
}

struct a_timeout_does_not_take_a_win_away {
    belay_policy policy;
    belay_group group;
    int status;
};

TEST_TASK(a_timeout_does_not_take_a_win_away)
{
    BELAY_BEGIN;
    for (self->policy = BELAY_RACE; self->policy <= BELAY_HEDGE; self->policy++) {
        for (self->status = 0; self->status < 2; self->status++) {
            BELAY_CHECK(belay_group_open(&self->group, .policy = self->policy));
            BELAY_CHECK(belay_spawn(&self->group, test_give, .status = self->status));
            BELAY_CHECK(
                belay_spawn(&self->group, test_park, .tally = &tally, .cleanup_ns = BELAY_MS(5)));
            EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_join(&self->group)), self->status);
            EXPECT_EQ(belay_group_winner(&self->group), 0);
        }
    }
    BELAY_END;
}

struct a_hedge_outlasts_failures {
    belay_group group;
};

TEST_TASK(a_hedge_outlasts_failures)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_HEDGE, .limit = 1));
    BELAY_AWAIT(belay_spawn_wait(&self->group, test_give, .status = -EIO));
    BELAY_AWAIT(belay_spawn_wait(&self->group, test_give, .status = -EPIPE));
    EXPECT_AWAIT(belay_join(&self->group), -EIO);
    EXPECT_EQ(belay_group_winner(&self->group), -1);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EPIPE);

    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_HEDGE, .limit = 2));
    BELAY_AWAIT(belay_spawn_wait(&self->group, test_park, .tally = &tally));
    BELAY_AWAIT(belay_spawn_wait(&self->group, test_give, .status = -EIO));
    BELAY_AWAIT(belay_spawn_wait(&self->group, test_give, .status = 5));
    EXPECT_AWAIT(belay_join(&self->group), 5);
    EXPECT_EQ(belay_group_winner(&self->group), 2);
    EXPECT_EQ(tally.cause, BELAY_BY_WINNER);
    BELAY_END;
}

enum { RIVALS = 4 };

static void dispose(void *taken, int index, int value)
{
    EXPECT_EQ(value, 10 + index);
    ((atomic_int *)taken)[index]++;
}

struct race_rivals {
    bool joins;
    atomic_int taken[RIVALS];
    belay_group group;
    int value;
};

BELAY_STATIC_TASK(race_rivals)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_RACE + test_random_below(2),
                                 .dispose = dispose, .context = self->taken));
    for (int i = 0; i < RIVALS; i++)
        BELAY_CHECK(
            belay_spawn_on(&self->group, i % belay_worker_count(), test_give, .status = 10 + i));
    if (self->joins) {
        BELAY_AWAIT_INTO(self->value, belay_join(&self->group));
        dispose(self->taken, belay_group_winner(&self->group), self->value);
    }
    BELAY_FINALLY;
    for (int i = 0; i < RIVALS; i++)
        EXPECT_EQ(self->taken[i], 1);
    BELAY_END;
}

struct each_result_of_a_race_is_returned_or_discarded {
    int round;
};

TEST_TASK(each_result_of_a_race_is_returned_or_discarded)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(2000); self->round++)
        BELAY_AWAIT(belay_call(race_rivals, .joins = self->round % 2));
    BELAY_END;
}

struct pass {
    struct test_gate *gate;
};

BELAY_STATIC_TASK(pass)
{
    BELAY_BEGIN;
    BELAY_AWAIT(test_gate_pass(self->gate));
    BELAY_END;
}

struct a_cancelled_wait_for_a_place_starts_nothing {
    belay_group group;
    struct test_gate gate;
    atomic_int later_runs;
};

TEST_TASK(a_cancelled_wait_for_a_place_starts_nothing)
{
    BELAY_BEGIN;
    self->gate = TEST_GATE_INIT;
    BELAY_CHECK(belay_group_open(&self->group, .limit = 2));
    BELAY_AWAIT(belay_spawn_wait(&self->group, pass, .gate = &self->gate));
    BELAY_CHECK(belay_spawn(&self->group, pass, .gate = &self->gate));
    EXPECT_EQ(belay_spawn(&self->group, test_give, .runs = &runs), -EAGAIN);
    EXPECT_AWAIT(
        belay_timeout(BELAY_MS(1), belay_spawn_wait(&self->group, test_give, .runs = &runs)),
        -ETIMEDOUT);

    test_gate_open(&self->gate);
    BELAY_AWAIT(belay_spawn_wait(&self->group, test_give, .runs = &self->later_runs));
    test_gate_open(&self->gate);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(runs, 0);
    EXPECT_EQ(self->later_runs, 1);
    BELAY_END;
}

enum { PLACES = 2, APPLICANTS = 6 };
static atomic_int occupants, admitted;

struct occupy {
    int unused;
};

BELAY_STATIC_TASK(occupy)
{
    BELAY_BEGIN;
    EXPECT_LE(++occupants, PLACES);
    BELAY_DEFER(occupants--);
    runs++;
    BELAY_AWAIT(belay_sleep((int64_t)test_random_below(BELAY_US(20)) - BELAY_US(10)));
    BELAY_END;
}

struct apply {
    belay_group *group;
    int round;
    int status;
};

BELAY_STATIC_TASK(apply)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(1000); self->round++) {
        BELAY_CATCH(self->status, belay_timeout((int64_t)test_random_below(BELAY_US(60)),
                                                belay_spawn_wait(self->group, occupy)));
        EXPECT(self->status == 0 || self->status == -ETIMEDOUT);
        admitted += self->status == 0;
    }
    BELAY_END;
}

struct timeouts_neither_lose_nor_add_a_place {
    belay_group group;
    belay_group applicants;
};

TEST_TASK(timeouts_neither_lose_nor_add_a_place)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .limit = PLACES));
    for (int i = 0; i < APPLICANTS; i++)
        BELAY_CHECK(belay_spawn(&self->applicants, apply, .group = &self->group));
    BELAY_AWAIT(belay_join(&self->applicants));
    BELAY_AWAIT(belay_spawn_wait(&self->group, test_park, .tally = &tally));
    BELAY_AWAIT(belay_spawn_wait(&self->group, test_park, .tally = &tally));
    EXPECT_EQ(belay_spawn(&self->group, test_give), -EAGAIN);
    EXPECT_EQ(runs, admitted);
    belay_group_cancel(&self->group);
    BELAY_END;
}

struct work_with_helper {
    belay_group helpers;
    belay_group work;
};

BELAY_STATIC_TASK(work_with_helper)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->helpers, .cancel_on_exit = true));
    BELAY_CHECK(belay_spawn(&self->helpers, test_park, .tally = &tally));
    BELAY_CHECK(belay_spawn(&self->work, occupy));
    BELAY_RETURN(4);
    BELAY_END;
}

TEST_ON_WORKERS(helpers_are_cancelled_when_their_owner_succeeds)
{
    EXPECT_EQ(belay_run(test_config(workers), work_with_helper), 4);
    EXPECT_EQ(tally.ended, 1);
    EXPECT_EQ(tally.cause, BELAY_BY_PARENT_EXIT);
}

/* Not atomic, so that ThreadSanitizer checks the ordering too. */
static long shared_count;

struct count_up {
    int times;
};

BELAY_STATIC_TASK(count_up)
{
    BELAY_BEGIN;
    while (self->times-- > 0) {
        EXPECT_EQ(atomic_fetch_add_explicit(&occupants, 1, memory_order_relaxed), 0);
        shared_count++;
        test_compute(1000);
        atomic_fetch_sub_explicit(&occupants, 1, memory_order_relaxed);
        BELAY_AWAIT(belay_sleep(self->times % 16 == 0));
    }
    BELAY_END;
}

struct a_serial_group_never_runs_two_at_once {
    belay_group group;
};

TEST_TASK(a_serial_group_never_runs_two_at_once)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .serial = true));
    for (unsigned i = 0; i < 8; i++)
        BELAY_CHECK(belay_spawn_on(&self->group, i % belay_worker_count(), count_up, .times = 200));
    BELAY_AWAIT(belay_call(count_up, .times = 200));
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(shared_count, 9 * 200);
    BELAY_END;
}

struct options_outlast_a_join {
    belay_group group;
    int round;
};

TEST_TASK(options_outlast_a_join)
{
    BELAY_BEGIN;
    static struct test_tally parks;

    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_SUPERVISE, .limit = 1,
                                 .cancel_on_exit = true));
    for (; self->round < 3; self->round++) {
        BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &parks, .error = -EIO));
        EXPECT_EQ(belay_spawn(&self->group, test_give), -EAGAIN);
        belay_group_cancel(&self->group);
        EXPECT_AWAIT(belay_join(&self->group), 0);
    }
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 3);
    BELAY_CHECK(belay_spawn(&self->group, test_park, .tally = &parks)); /* the exit cancels it */
    BELAY_END;
}

static void add_up(void *sum, int index, int value)
{
    (void)index;
    *(atomic_int *)sum += value;
}

struct a_race_can_be_run_again {
    belay_group race;
    belay_group other;
    atomic_int disposed;
    int round;
};

TEST_TASK(a_race_can_be_run_again)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->race, .policy = BELAY_RACE, .dispose = add_up,
                                 .context = &self->disposed, .serial = true));
    BELAY_CHECK(belay_group_open(&self->other, .limit = 1));
    for (; self->round < 3; self->round++) {
        for (int i = 0; i < 2; i++)
            BELAY_CHECK(belay_spawn(&self->race, test_give, .status = 5));
        test_compute(BELAY_MS(1));
        EXPECT_EQ(self->disposed, 5 * self->round); /* serial, so no child has run yet */
        EXPECT_AWAIT(belay_join(&self->race), 5);
        EXPECT(belay_group_winner(&self->race) == 0 || belay_group_winner(&self->race) == 1);
        EXPECT_AWAIT(belay_call(options_outlast_a_join), 0);
        test_forget_reports();
    }
    EXPECT_AWAIT(belay_join(&self->race), 0);
    EXPECT_EQ(belay_group_winner(&self->race), -1);
    BELAY_END;
}

struct opening_again_replaces_the_options {
    belay_group group;
    int round;
};

TEST_TASK(opening_again_replaces_the_options)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_SUPERVISE));
    BELAY_CHECK(belay_group_set_deadline(&self->group, 0));
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_RACE));
    for (; self->round < 2; self->round++) {
        BELAY_CHECK(belay_spawn(&self->group, test_give, .status = 5));
        EXPECT_AWAIT(belay_join(&self->group), 5);
    }
    BELAY_CHECK(belay_group_open(&self->group));
    for (; self->round < 4; self->round++) {
        BELAY_CHECK(belay_spawn(&self->group, test_give, .status = 5));
        EXPECT_AWAIT(belay_join(&self->group), 0);
    }
    BELAY_END;
}
