/*
 * A reader that takes a little is progress for a writer. The kernel tells of room only when a third
 * of a TCP socket's buffer is free, or three quarters of a Unix socket's, but it takes bytes
 * sooner.
 */
#include "tests/support/sockets.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

static char piece[4096];

static int bytes_queued(const struct link *link)
{
    int bytes;

    EXPECT_EQ(ioctl(belay_stream_fd(link->stream), SIOCOUTQ, &bytes), 0);
    return bytes;
}

/* Reads just until an eighth of what the writer has queued is gone. */
static void read_a_little(const struct link *link)
{
    char data[sizeof piece];

    for (int goal = bytes_queued(link) / 8 * 7; bytes_queued(link) > goal;)
        EXPECT_GT(read(link->peer, data, sizeof data), 0);
}

/* Operation: a write that gives up on a peer who takes nothing. */
#define write_impatiently(link) \
    belay_timeout(BELAY_MS(5), belay_write_some((link).stream, piece, sizeof piece))

struct fill {
    struct link link;
    int status;
};

BELAY_STATIC_TASK(fill)
{
    BELAY_BEGIN;
    while (self->status >= 0)
        BELAY_CATCH(self->status, write_impatiently(self->link));
    EXPECT_EQ(self->status, -ETIMEDOUT);
    BELAY_END;
}

struct write_in_time {
    struct link link;
    int size;
};

BELAY_STATIC_TASK(write_in_time)
{
    BELAY_BEGIN;
    BELAY_DEFER(link_close(&self->link));
    BELAY_AWAIT(belay_call(fill, .link = self->link));
    read_a_little(&self->link);
    BELAY_AWAIT_INTO(self->size, write_impatiently(self->link));
    EXPECT_GT(self->size, 0);
    BELAY_END;
}

TEST_ON_WORKERS(a_write_does_not_time_out_if_the_peer_has_read_a_little)
{
    TEST_RUN(write_in_time, .link = link_over_tcp());
    TEST_RUN(write_in_time, .link = link_over_unix());
}

struct write_piece {
    belay_stream *stream;
};

BELAY_STATIC_TASK(write_piece)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_write(self->stream, piece, sizeof piece));
    BELAY_END;
}

struct write_untimed {
    struct link link;
    belay_group group;
};

BELAY_STATIC_TASK(write_untimed)
{
    BELAY_BEGIN;
    BELAY_DEFER(link_close(&self->link));
    BELAY_AWAIT(belay_call(fill, .link = self->link));
    BELAY_CHECK(belay_spawn(&self->group, write_piece, .stream = self->link.stream));
    BELAY_AWAIT(belay_sleep(BELAY_MS(2)));
    read_a_little(&self->link);
    EXPECT_AWAIT(belay_timeout(BELAY_SEC(3), belay_join(&self->group)), 0);
    BELAY_END;
}

/* So a deadline further out, or a watchdog in another task, sees the progress too. */
TEST_ON_WORKERS(a_waiting_write_goes_on_once_the_peer_has_read_a_little)
{
    TEST_RUN(write_untimed, .link = link_over_tcp());
    TEST_RUN(write_untimed, .link = link_over_unix());
}
