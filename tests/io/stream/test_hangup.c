/* belay_while_connected(), and how soon a hang-up is heard. */
#include "sched/state/worker.h"
#include "tests/support/sockets.h"

#include <belay/test.h>
#include <stdio.h>

static struct link conn;
static struct test_tally tally;

#define TEST_CONNECTED(name)                              \
    BELAY_DECLARE_STATIC(name);                           \
    static void run_##name(struct link link, int workers) \
    {                                                     \
        conn = link;                                      \
        tally = (struct test_tally){0};                   \
        TEST_RUN(name);                                   \
        link_close(&conn);                                \
    }                                                     \
    TEST_ON_WORKERS(name)                                 \
    {                                                     \
        run_##name(link_over_tcp(), workers);             \
        run_##name(link_over_unix(), workers);            \
    }                                                     \
    BELAY_STATIC_TASK(name)

struct request {
    int wanted;
};

BELAY_STATIC_TASK(request)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_call(test_park, .tally = &tally)),
                 self->wanted);
    EXPECT(!belay_is_cancelled());
    BELAY_END;
}

struct hang_up_and_wait {
    int unused;
};

BELAY_STATIC_TASK(hang_up_and_wait)
{
    BELAY_BEGIN;
    link_close_peer(&conn);
    BELAY_AWAIT(belay_sleep(TEST_HOUR));
    BELAY_END;
}

struct a_hangup_cancels_every_request {
    belay_group group;
};

TEST_CONNECTED(a_hangup_cancels_every_request)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_call(test_give, .status = 7)), 7);
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_call(test_give, .status = -EIO)), -EIO);
    for (int i = 0; i < 100; i++)
        BELAY_CHECK(belay_spawn(&self->group, request, .wanted = -ECONNRESET));
    AWAIT_UNTIL(tally.parked == 100);
    link_close_peer(&conn);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(tally.cause, BELAY_BY_HANGUP);
    EXPECT_EQ(tally.code, -ECONNRESET);
    EXPECT_STR_EQ(belay_cause_name(BELAY_BY_HANGUP), "hang-up");

    BELAY_AWAIT(belay_call(request, .wanted = -ECONNRESET));
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_call(test_give, .status = 7)), 7);
    BELAY_END;
}

struct unread_bytes_neither_cancel_nor_get_lost {
    char text[4];
};

TEST_CONNECTED(unread_bytes_neither_cancel_nor_get_lost)
{
    BELAY_BEGIN;
    send_text(conn.peer, "abc");
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_sleep(BELAY_MS(2))), 0);
    link_close_peer(&conn);
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_sleep(TEST_HOUR)), -ECONNRESET);
    EXPECT_AWAIT(belay_read(conn.stream, self->text, 3), 3);
    EXPECT_STR_EQ(self->text, "abc");
    BELAY_END;
}

struct read_while_connected {
    char text[4];
};

BELAY_STATIC_TASK(read_while_connected)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_read(conn.stream, self->text, 3)), 3);
    EXPECT_STR_EQ(self->text, "abc");
    BELAY_END;
}

struct a_ready_result_beats_the_hangup {
    belay_group group;
};

TEST_CONNECTED(a_ready_result_beats_the_hangup)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, read_while_connected));
    AWAIT_UNTIL(count_waiting(conn.stream, BELAY__READERS));
    send_text(conn.peer, "abc");
    link_close_peer(&conn);
    BELAY_END;
}

struct the_outermost_cancelled_scope_absorbs {
    int unused;
};

TEST_CONNECTED(the_outermost_cancelled_scope_absorbs)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_timeout(1, belay_sleep(TEST_HOUR))),
                 -ETIMEDOUT);
    EXPECT_AWAIT(belay_timeout(1, belay_while_connected(conn.stream, belay_sleep(TEST_HOUR))),
                 -ETIMEDOUT);
    EXPECT_AWAIT(
        belay_while_connected(conn.stream, belay_timeout(TEST_HOUR, belay_call(hang_up_and_wait))),
        -ECONNRESET);
    EXPECT_AWAIT(
        belay_timeout(TEST_HOUR, belay_while_connected(conn.stream, belay_sleep(TEST_HOUR))),
        -ECONNRESET);
    EXPECT_AWAIT(belay_timeout(0, belay_while_connected(conn.stream, belay_sleep(TEST_HOUR))),
                 -ETIMEDOUT);
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_timeout(0, belay_sleep(TEST_HOUR))),
                 -ECONNRESET);
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_shield(belay_sleep(1))), 0);
    BELAY_END;
}

struct a_close_cancels_with_its_own_error {
    belay_group group;
};

TEST_CONNECTED(a_close_cancels_with_its_own_error)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, request, .wanted = -EBADF));
    AWAIT_UNTIL(tally.parked);
    belay_stream_close(belay_stream_retain(conn.stream));
    BELAY_AWAIT(belay_call(request, .wanted = -EBADF));
    BELAY_END;
}

struct an_abort_cancels_with_its_own_error {
    belay_group group;
};

TEST_CONNECTED(an_abort_cancels_with_its_own_error)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, request, .wanted = -ECONNABORTED));
    AWAIT_UNTIL(tally.parked);
    belay_stream_abort(conn.stream);
    BELAY_END;
}

struct a_stream_can_be_detached_afterwards {
    int fd;
};

TEST_CONNECTED(a_stream_can_be_detached_afterwards)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_yield()), 0);
    BELAY_AWAIT_INTO(self->fd, belay_stream_detach(conn.stream));
    EXPECT_EQ(close(self->fd), 0);
    BELAY_END;
}

struct a_poll_that_ends_unasked_is_replaced {
    belay_group group;
};

/* A rescue ends polls, and so does an overflow of the completion queue. */
TEST_CONNECTED(a_poll_that_ends_unasked_is_replaced)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, request, .wanted = -ECONNRESET));
    AWAIT_UNTIL(tally.parked);
    belay__descriptor_lock(&conn.stream->descriptor);
    belay__descriptor_cancel(&conn.stream->descriptor);
    belay__descriptor_unlock(&conn.stream->descriptor);
    BELAY_AWAIT(belay_sleep(BELAY_MS(2)));
    EXPECT_EQ(tally.cancelled, 0);
    link_close_peer(&conn);
    BELAY_END;
}

struct dumps_name_the_scope {
    belay_group group;
};

TEST_CONNECTED(dumps_name_the_scope)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, request, .wanted = -ECONNRESET));
    for (;;) {
        BELAY_AWAIT(belay_sleep(BELAY_US(100)));
        char text[4096] = "";
        FILE *out = fmemopen(text, sizeof text - 1, "w");

        EXPECT_EQ(belay_dump_tasks(belay_runtime_current(), out, BELAY_TEXT), 0);
        EXPECT_EQ(fclose(out), 0);
        if (strstr(text, "while connected"))
            break;
    }
    link_close_peer(&conn);
    BELAY_END;
}

struct use_once {
    int unused;
};

BELAY_STATIC_TASK(use_once)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_while_connected(conn.stream, belay_yield()));
    BELAY_END;
}

struct be_hung_up_on {
    int unused;
};

BELAY_STATIC_TASK(be_hung_up_on)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_while_connected(conn.stream, belay_call(hang_up_and_wait)), -ECONNRESET);
    BELAY_END;
}

TEST_ON_WORKERS(a_stream_serves_one_runtime_after_another)
{
    conn = link_over_tcp();
    TEST_RUN(use_once);
    TEST_RUN(be_hung_up_on);
    link_close(&conn);
}

TEST(a_simulation_hears_a_hangup_before_it_moves_the_clock)
{
    for (uint64_t seed = 0; seed < 10; seed++) {
        conn = link_over_unix();
        EXPECT_EQ(belay_simulate((&(belay_simulation){.seed = seed}), be_hung_up_on), 0);
        link_close(&conn);
    }
}

enum { CROWD = 500 };

struct await_hangup {
    int wanted;
};

BELAY_STATIC_TASK(await_hangup)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_wait_hangup(conn.stream), self->wanted);
    tally.ended++;
    BELAY_END;
}

struct every_one_of_a_crowd_hears_a_hangup {
    belay_group group;
};

TEST_CONNECTED(every_one_of_a_crowd_hears_a_hangup)
{
    BELAY_BEGIN;
    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(belay_spawn(&self->group, await_hangup));
    AWAIT_UNTIL(count_waiting(conn.stream, BELAY__HANGUP_WAITERS) == CROWD);
    link_close_peer(&conn);
    BELAY_END;
}

struct close_on_a_crowd {
    belay_group group;
};

BELAY_STATIC_TASK(close_on_a_crowd)
{
    BELAY_BEGIN;
    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(belay_spawn(&self->group, await_hangup, .wanted = -EBADF));
    AWAIT_UNTIL(count_waiting(conn.stream, BELAY__HANGUP_WAITERS) == CROWD);

    belay_stream_close(belay_stream_retain(conn.stream));
    EXPECT_LT(belay__queue_length(&belay__this_worker->queue), CROWD / 4);
    BELAY_END;
}

TEST(a_close_wakes_a_crowd_a_few_at_a_time)
{
    conn = link_over_unix();
    EXPECT_EQ(belay_run(test_config(1), close_on_a_crowd), 0);
    EXPECT_EQ(tally.ended, CROWD);
    link_close(&conn);
}

static int ran_first; /* ahead of the task that heard the hang-up */

static struct test_gate gates[CROWD];

struct count_if_first {
    struct test_gate *gate;
};

BELAY_STATIC_TASK(count_if_first)
{
    BELAY_BEGIN;
    tally.parked++;
    BELAY_AWAIT(test_gate_pass(self->gate));
    ran_first += !tally.ended;
    BELAY_END;
}

struct overtake_wakes {
    belay_group group;
};

BELAY_STATIC_TASK(overtake_wakes)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, await_hangup));
    for (int i = 0; i < CROWD; i++) {
        gates[i] = TEST_GATE_INIT;
        BELAY_CHECK(belay_spawn(&self->group, count_if_first, .gate = &gates[i]));
    }
    AWAIT_UNTIL(tally.parked == CROWD && count_waiting(conn.stream, BELAY__HANGUP_WAITERS));

    for (int i = 0; i < CROWD; i++)
        test_gate_open(&gates[i]);
    link_close_peer(&conn);
    while (!belay__stream_has_hung_up(conn.stream))
        belay__driver_here()->type->poll(belay__driver_here(), BELAY__POLL_IDLE, belay_now());
    BELAY_END;
}

TEST(a_hangup_overtakes_other_wakes)
{
    conn = link_over_unix();
    EXPECT_EQ(belay_run(test_config(1), overtake_wakes), 0);
    EXPECT_LT(ran_first, CROWD / 2);
    link_close(&conn);
}
