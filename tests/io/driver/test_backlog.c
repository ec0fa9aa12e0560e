/* What a driver delivers in one poll, and in which order, when it has a backlog. */
#include "tests/support/sockets.h"

enum { READERS = 400 };

static struct link links[READERS], conn;

struct read_byte {
    belay_stream *stream;
    char byte;
};

BELAY_STATIC_TASK(read_byte)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_read(self->stream, &self->byte, 1));
    BELAY_END;
}

static void poll_driver(enum belay__poll why)
{
    belay__driver_here()->type->poll(belay__driver_here(), why, belay_now());
}

static size_t in_flight(void)
{
    return belay__driver_here()->type->in_flight(belay__driver_here());
}

/* Waits until each reader is parked, with its request submitted. */
struct park_readers {
    int unused;
};

BELAY_STATIC_TASK(park_readers)
{
    BELAY_BEGIN;
    AWAIT_UNTIL(in_flight() >= READERS);
    for (int i = 0; i < READERS; i++)
        poll_driver(BELAY__POLL_IDLE);
    BELAY_END;
}

#define PARK_READERS()                                                                \
    for (int i = 0; i < READERS; i++)                                                 \
        BELAY_CHECK(belay_spawn(&self->group, read_byte, .stream = links[i].stream)); \
    BELAY_AWAIT(belay_call(park_readers))

static void send_to_readers(void)
{
    for (int i = 0; i < READERS; i++)
        send_text(links[i].peer, "x");
}

static int count_served(void)
{
    int count = 0;

    for (int i = 0; i < READERS; i++)
        count += links[i].stream->input.last ||
                 belay__descriptor_is_ready(&links[i].stream->descriptor, BELAY__READERS);
    return count;
}

#define TEST_WITH_READERS(name)                        \
    BELAY_DECLARE_STATIC(name);                        \
    TEST(name)                                         \
    {                                                  \
        need_descriptors(2 * READERS + 64);            \
        for (int i = 0; i < READERS; i++)              \
            links[i] = link_over_unix();               \
        conn = link_over_unix();                       \
        EXPECT_EQ(belay_run(test_config(1), name), 0); \
        for (int i = 0; i < READERS; i++)              \
            link_close(&links[i]);                     \
        link_close(&conn);                             \
    }                                                  \
    BELAY_STATIC_TASK(name)

struct a_hangup_overtakes_a_backlog {
    belay_group group;
};

TEST_WITH_READERS(a_hangup_overtakes_a_backlog)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_while_connected(conn.stream, belay_yield()));
    PARK_READERS();
    send_to_readers();
    link_close_peer(&conn);
    while (!belay__stream_has_hung_up(conn.stream))
        poll_driver(BELAY__POLL_IDLE);
    EXPECT_LT(count_served(), READERS / 2);
    BELAY_END;
}

static void poll_until_sent(void)
{
    for (int64_t now_ns = belay_now(); conn.stream->send.io; now_ns += BELAY_MS(1))
        belay__driver_here()->type->poll(belay__driver_here(), BELAY__POLL_BUSY, now_ns);
}

/* Begins a write, and does the worker's polling until the write could end. */
static belay_op write_and_poll(belay_await *await)
{
    belay_op write = belay_write_op(await, conn.stream, "x", 1);

    poll_until_sent();
    EXPECT_LT(count_served(), READERS / 2);
    return write;
}

struct a_send_completes_ahead_of_a_backlog {
    belay_group group;
};

TEST_WITH_READERS(a_send_completes_ahead_of_a_backlog)
{
    BELAY_BEGIN;
    PARK_READERS();
    send_to_readers();
    BELAY_AWAIT(write_and_poll(BELAY_AWAITING));
    BELAY_END;
}

struct a_rescue_closes_a_few_sockets_at_a_time {
    belay_group group;
};

TEST_WITH_READERS(a_rescue_closes_a_few_sockets_at_a_time)
{
    BELAY_BEGIN;
    PARK_READERS();
    for (int i = 0; i < READERS; i++)
        belay_stream_abort(links[i].stream);
    for (size_t before = in_flight(); before; before = in_flight()) {
        poll_driver(BELAY__POLL_RESCUE);
        EXPECT_LT(before - in_flight(), READERS / 4);
    }
    EXPECT_AWAIT(belay_join(&self->group), -ECONNABORTED);
    BELAY_END;
}

static void *abort_all(void *unused)
{
    for (int i = 0; i < READERS; i++)
        belay_stream_abort(links[i].stream);
    return unused;
}

struct every_cancel_from_a_plain_thread_is_made {
    belay_group group;
};

/* There are more than a ring has room for, and a plain thread cannot submit. */
TEST_WITH_READERS(every_cancel_from_a_plain_thread_is_made)
{
    BELAY_BEGIN;
    PARK_READERS();
    test_join_thread(test_start_thread(abort_all, NULL));
    AWAIT_UNTIL(in_flight() == 0);
    EXPECT_AWAIT(belay_join(&self->group), -ECONNABORTED);
    BELAY_END;
}
