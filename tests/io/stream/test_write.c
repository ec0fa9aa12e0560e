/* Writing streams: whole messages, exact counts, and what the peer sees after a cancel. */
#include "tests/support/sockets.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

enum { LARGE = 10 << 20 };

/* A test whose one task has a TCP link, LARGE bytes of the pattern, and a sink that it may start.
 */
#define TEST_WITH_LINK(name)                                                 \
    struct name {                                                            \
        struct link *link;                                                   \
        const char *data;                                                    \
        struct sink sink;                                                    \
        belay_group group;                                                   \
        struct iovec *pieces;                                                \
        size_t done;                                                         \
        int64_t since_ns;                                                    \
        int count;                                                           \
        int fd;                                                              \
    };                                                                       \
    BELAY_DECLARE_STATIC(name);                                              \
    TEST_ON_WORKERS(name)                                                    \
    {                                                                        \
        belay_config config = *test_config(workers);                         \
        int descriptors = count_descriptors();                               \
        struct link link = link_over_tcp();                                  \
        char *data = pattern_new(LARGE);                                     \
        EXPECT_EQ(belay_run(&config, name, .link = &link, .data = data), 0); \
        free(data);                                                          \
        link_close(&link);                                                   \
        EXPECT_EQ(count_descriptors(), descriptors);                         \
    }                                                                        \
    BELAY_STATIC_TASK(name)

#define STREAM (self->link->stream)
#define PEER (self->link->peer)

/* Waits for the sink to finish, with the error `wanted`. */
#define EXPECT_SINK_ENDS(wanted)             \
    do {                                     \
        AWAIT_UNTIL(self->sink.done);        \
        sink_join(&self->sink);              \
        EXPECT_EQ(self->sink.error, wanted); \
    } while (0)

static void close_stream(struct link *link)
{
    belay_stream_close(link->stream);
    link->stream = NULL;
}

static int unread_bytes(int fd)
{
    int count;

    EXPECT_EQ(ioctl(fd, FIONREAD, &count), 0);
    return count;
}

struct writer {
    belay_stream *stream;
    const char *data;
    size_t size;
    int status;
};

BELAY_STATIC_TASK(writer)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_write(self->stream, self->data, self->size), self->status);
    BELAY_END;
}

TEST_WITH_LINK(writes_of_every_size_arrive_whole_before_a_shutdown)
{
    BELAY_BEGIN;
    sink_start(&self->sink, PEER);
    for (self->count = 0; self->done + self->count <= LARGE; self->count += self->count / 4 + 1) {
        EXPECT_AWAIT(belay_write(STREAM, self->data + self->done, self->count), 0);
        self->done += self->count;
    }
    EXPECT_AWAIT(belay_stream_shutdown(STREAM), 0);
    EXPECT_AWAIT(belay_write(STREAM, "x", 1), -EPIPE);
    EXPECT_SINK_ENDS(0);
    EXPECT_EQ(self->sink.size, self->done);

    send_text(PEER, "more");
    EXPECT_AWAIT(belay_read_exactly(STREAM, &self->count, 4), 4);
    BELAY_END;
}

TEST_WITH_LINK(concurrent_writes_keep_their_order_and_never_interleave)
{
    BELAY_BEGIN;
    self->done = fill_socket(STREAM);
    BELAY_CHECK(belay_stream_set_option(STREAM, SOL_SOCKET, SO_SNDBUF, 100000));
    BELAY_CHECK(belay_spawn(&self->group, writer, .stream = STREAM, .data = self->data + self->done,
                            .size = LARGE / 2));
    self->done += LARGE / 2;
    for (self->count = 1; self->count < 20; self->count++) {
        AWAIT_UNTIL(count_waiting(STREAM, BELAY__WRITERS) == self->count);
        size_t size = 1 + test_random_below(self->count % 2 ? 100 : 100000);
        BELAY_CHECK(belay_spawn(&self->group, writer, .stream = STREAM,
                                .data = self->data + self->done, .size = size));
        self->done += size;
    }
    AWAIT_UNTIL(count_waiting(STREAM, BELAY__WRITERS) == self->count);
    sink_start(&self->sink, PEER);
    EXPECT_AWAIT(belay_stream_shutdown(STREAM), 0);
    EXPECT_SINK_ENDS(0);
    EXPECT_EQ(self->sink.size, self->done);
    BELAY_END;
}

TEST_WITH_LINK(a_vectored_write_takes_any_number_of_pieces)
{
    BELAY_BEGIN;
    self->pieces = calloc(5000, sizeof *self->pieces);
    BELAY_DEFER(free(self->pieces));
    for (int i = 0; i < 5000; i++) {
        size_t size = i % 1000 == 7 ? 1 << 20 : i < 600 && i > 10 ? 0 : test_random_below(300);

        self->pieces[i] = (struct iovec){(char *)self->data + self->done, size};
        self->done += size;
    }
    sink_start(&self->sink, PEER);
    EXPECT_AWAIT(belay_writev(STREAM, self->pieces, 0), 0);
    EXPECT_AWAIT(belay_writev(STREAM, self->pieces, 3), 0);
    EXPECT_AWAIT(belay_writev(STREAM, self->pieces + 3, 4997), 0);
    close_stream(self->link);
    EXPECT_SINK_ENDS(0);
    EXPECT_EQ(self->sink.size, self->done);
    BELAY_END;
}

TEST_WITH_LINK(a_write_cancelled_part_way_resets_the_connection)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_stream_set_option(STREAM, SOL_SOCKET, SO_SNDBUF, 100000));
    BELAY_CHECK(belay_spawn(&self->group, writer, .stream = STREAM, .data = self->data,
                            .size = LARGE, .status = BELAY_CANCELLED));
    AWAIT_UNTIL(unread_bytes(PEER) > 0);
    belay_group_cancel(&self->group);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_AWAIT(belay_write(STREAM, "x", 1), -ECONNABORTED);
    EXPECT_AWAIT(belay_read(STREAM, &self->count, 1), -ECONNABORTED);

    sink_start(&self->sink, PEER);
    EXPECT_SINK_ENDS(-ECONNRESET);
    BELAY_END;
}

TEST_WITH_LINK(a_close_under_a_write_resets_the_connection)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_stream_set_option(STREAM, SOL_SOCKET, SO_SNDBUF, 100000));
    BELAY_CHECK(belay_spawn(&self->group, writer, .stream = STREAM, .data = self->data,
                            .size = LARGE, .status = -EBADF));
    AWAIT_UNTIL(unread_bytes(PEER) > 0);
    close_stream(self->link);
    sink_start(&self->sink, PEER);
    EXPECT_SINK_ENDS(-ECONNRESET);
    BELAY_END;
}

TEST_WITH_LINK(a_write_cancelled_before_its_first_byte_leaves_the_stream_usable)
{
    BELAY_BEGIN;
    self->done = fill_socket(STREAM);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(2), belay_write(STREAM, "never", 5)), -ETIMEDOUT);
    sink_start(&self->sink, PEER);
    EXPECT_AWAIT(belay_write(STREAM, self->data + self->done, 5), 0);
    close_stream(self->link);
    EXPECT_SINK_ENDS(0);
    EXPECT_EQ(self->sink.size, self->done + 5);
    BELAY_END;
}

TEST_WITH_LINK(an_earlier_write_does_not_make_up_for_one_cancelled_behind_it)
{
    BELAY_BEGIN;
    self->done = fill_socket(STREAM);
    EXPECT_AWAIT(belay_timeout(0, belay_write(STREAM, "never", 5)), -ETIMEDOUT);
    BELAY_CHECK(belay_spawn(&self->group, writer, .stream = STREAM, .data = self->data + self->done,
                            .size = 20000));
    AWAIT_UNTIL(count_waiting(STREAM, BELAY__WRITERS) == 1);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_write(STREAM, "never", 5)), -ETIMEDOUT);
    sink_start(&self->sink, PEER);
    BELAY_AWAIT(belay_join(&self->group));
    close_stream(self->link);
    EXPECT_SINK_ENDS(-ECONNRESET);
    BELAY_END;
}

TEST_WITH_LINK(partial_writes_give_exact_counts_under_timeouts)
{
    BELAY_BEGIN;
    self->done = fill_socket(STREAM);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_write_some(STREAM, "never", 5)), -ETIMEDOUT);
    BELAY_CHECK(belay_stream_set_option(STREAM, SOL_SOCKET, SO_SNDBUF, 100000));
    sink_start(&self->sink, PEER);
    while (self->done < LARGE / 2) {
        BELAY_CATCH(self->count, belay_timeout(BELAY_US(test_random_below(40)),
                                               belay_write_some(STREAM, self->data + self->done,
                                                                1 + test_random_below(30000))));
        EXPECT(self->count > 0 || self->count == -ETIMEDOUT);
        self->done += self->count > 0 ? self->count : 0;
    }
    EXPECT_AWAIT(belay_timeout(0, belay_write_some(STREAM, "never", 5)), -ETIMEDOUT);
    close_stream(self->link);
    EXPECT_SINK_ENDS(0);
    EXPECT_EQ(self->sink.size, self->done);
    BELAY_END;
}

struct write_under_fire {
    const char *data;
    int *interruptions;
    struct link link;
    struct sink sink;
    belay_scope *scope;
    size_t done, size;
    int count, status;
};

BELAY_STATIC_TASK(write_under_fire)
{
    BELAY_BEGIN;
    self->link = link_over_tcp();
    BELAY_DEFER(link_close(&self->link));
    BELAY_CHECK(belay_stream_set_option(self->link.stream, SOL_SOCKET, SO_SNDBUF, 60000));
    sink_start(&self->sink, self->link.peer);
    for (; self->count < 100 && belay_stream_fd(self->link.stream) >= 0; self->count++) {
        self->size = 1 + test_random_below(test_random_below(16) ? 2000 : 90000);
        self->scope = belay_scope_new();
        belay_scope_cancel_with(self->scope,
                                .delay_ns = (int64_t)test_random_below(BELAY_US(40)) - BELAY_US(2),
                                .grace_ns = (int64_t)test_random_below(2));
        BELAY_CATCH(self->status,
                    belay_within(self->scope, belay_write(self->link.stream,
                                                          self->data + self->done, self->size)));
        belay_scope_release(self->scope);
        EXPECT(self->status == 0 || self->status == -ECANCELED);
        self->done += self->status ? 0 : self->size;
        *self->interruptions += self->status != 0;
    }
    close_stream(&self->link);
    EXPECT_SINK_ENDS(self->status ? -ECONNRESET : 0);
    if (self->status)
        EXPECT_LT(self->sink.size, self->done + self->size);
    else
        EXPECT_EQ(self->sink.size, self->done);
    BELAY_END;
}

/* The sink checks the pattern, so a cancelled write that sent anything unnoticed would show. */
TEST_WITH_LINK(a_write_cancelled_or_dropped_at_any_moment_is_whole_absent_or_a_reset)
{
    BELAY_BEGIN;
    for (; self->done < (size_t)test_rounds(40) || self->count < 40; self->done++)
        BELAY_AWAIT(
            belay_call(write_under_fire, .data = self->data, .interruptions = &self->count));
    BELAY_END;
}

struct farewell {
    struct link *link;
    const char *data;
    bool shielded;
};

BELAY_STATIC_TASK(farewell)
{
    BELAY_BEGIN;
    BELAY_DEFER(close_stream(self->link));
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_FINALLY;
    if (self->shielded)
        EXPECT_AWAIT(belay_shield(belay_write(STREAM, self->data, 100)), 0);
    else
        /* belay-check: allow */
        EXPECT_AWAIT(belay_write(STREAM, self->data, 100), BELAY_CANCELLED);
    /* belay-check: allow */
    EXPECT_AWAIT(belay_yield(), BELAY_CANCELLED);
    BELAY_END;
}

TEST_WITH_LINK(a_flush_in_a_cancelled_task_is_missed_loudly)
{
    BELAY_BEGIN;
    sink_start(&self->sink, PEER);
    EXPECT_AWAIT(belay_timeout(1, belay_call(farewell, .link = self->link, .data = self->data)),
                 -ETIMEDOUT);
    EXPECT_SINK_ENDS(-ECONNRESET);
    EXPECT_EQ(self->sink.size, 0);
    BELAY_END;
}

TEST_WITH_LINK(a_flush_under_a_shield_completes)
{
    BELAY_BEGIN;
    sink_start(&self->sink, PEER);
    EXPECT_AWAIT(belay_timeout(1, belay_call(farewell, .link = self->link, .data = self->data,
                                             .shielded = true)),
                 -ETIMEDOUT);
    EXPECT_SINK_ENDS(0);
    EXPECT_EQ(self->sink.size, 100);
    BELAY_END;
}

TEST_WITH_LINK(an_abort_resets_the_connection_at_once)
{
    BELAY_BEGIN;
    sink_start(&self->sink, PEER);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_read(STREAM, &self->count, 1)), -ETIMEDOUT);
    belay_stream_abort(STREAM);
    EXPECT_SINK_ENDS(-ECONNRESET);
    BELAY_END;
}

TEST_WITH_LINK(an_abort_reaches_the_peer_although_a_duplicate_is_open)
{
    BELAY_BEGIN;
    self->fd = dup(belay_stream_fd(STREAM));
    BELAY_DEFER(close(self->fd));
    sink_start(&self->sink, PEER);
    belay_stream_abort(STREAM);
    EXPECT_SINK_ENDS(-ECONNRESET);
    BELAY_END;
}

static int file_of(const char *data, size_t size)
{
    int fd = memfd_create("file", 0);

    send_all(fd, data, size);
    return fd;
}

TEST_WITH_LINK(a_file_is_sent_from_an_offset)
{
    BELAY_BEGIN;
    self->fd = file_of(self->data, LARGE);
    BELAY_DEFER(close(self->fd));
    sink_start(&self->sink, PEER);
    EXPECT_AWAIT(belay_send_file(STREAM, -1, 0, 10), -EBADF);
    EXPECT_AWAIT(belay_send_file(STREAM, self->fd, -1, 10), -EINVAL);
    EXPECT_AWAIT(belay_send_file(STREAM, self->fd, LARGE, 10), -ENODATA);
    EXPECT_AWAIT(belay_write(STREAM, self->data, 1234), 0);
    EXPECT_AWAIT(belay_send_file(STREAM, self->fd, 1234, LARGE - 2000), 0);
    close_stream(self->link);
    EXPECT_SINK_ENDS(0);
    EXPECT_EQ(self->sink.size, LARGE - 2000 + 1234);
    EXPECT_EQ(lseek(self->fd, 0, SEEK_CUR), LARGE);
    BELAY_END;
}

TEST_WITH_LINK(a_file_that_ends_early_resets_the_connection)
{
    BELAY_BEGIN;
    self->fd = file_of(self->data, 100);
    BELAY_DEFER(close(self->fd));
    sink_start(&self->sink, PEER);
    EXPECT_AWAIT(belay_send_file(STREAM, self->fd, 0, 101), -ENODATA);
    EXPECT_SINK_ENDS(-ECONNRESET);
    BELAY_END;
}

/* io_uring reports the peer's shutdown to every poll, even one that asks only for room. */
TEST_WITH_LINK(a_blocked_write_sleeps_although_the_peer_has_shut_down)
{
    BELAY_BEGIN;
    fill_socket(STREAM);
    EXPECT_EQ(shutdown(PEER, SHUT_WR), 0);
    self->since_ns = cpu_time_ns();
    EXPECT_AWAIT(belay_timeout(BELAY_MS(100), belay_write(STREAM, self->data, 1000)), -ETIMEDOUT);
    EXPECT_LT(cpu_time_ns() - self->since_ns, BELAY_MS(30));
    BELAY_END;
}

struct write_to_nobody {
    belay_stream *stream;
    int fd;
    int status;
};

BELAY_STATIC_TASK(write_to_nobody)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_stream_close(self->stream));
    if (self->fd >= 0)
        BELAY_AWAIT(belay_send_file(self->stream, self->fd, 0, 1));
    else
        BELAY_AWAIT(belay_write(self->stream, "x", 1));
    BELAY_END;
}

TEST(writing_to_nobody_gives_an_error_and_no_signal)
{
    int file = file_of("x", 1);

    signal(SIGPIPE, SIG_DFL);
    for (int way = 0; way < 4; way++) {
        belay_stream *reader, *writer;

        EXPECT_EQ((way & 1 ? belay_pipe : belay_stream_pair)(&reader, &writer), 0);
        belay_stream_close(reader);
        EXPECT_EQ(belay_run(NULL, write_to_nobody, .stream = writer, .fd = way & 2 ? file : -1),
                  -EPIPE);
    }
    close(file);
}

struct through_pipe {
    belay_stream *reader, *writer;
    char *sent, *received;
    belay_group group;
};

BELAY_STATIC_TASK(through_pipe)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, writer, .stream = self->writer, .data = self->sent,
                            .size = LARGE));
    EXPECT_AWAIT(belay_read_exactly(self->reader, self->received, LARGE), LARGE);
    pattern_expect(self->received, LARGE, 0);
    BELAY_END;
}

TEST_ON_WORKERS(a_large_message_crosses_a_pipe_or_a_pair)
{
    belay_config config = {.workers = workers};
    char *sent = pattern_new(LARGE);

    for (int way = 0; way < 2; way++) {
        belay_stream *reader, *writer;
        char *received = malloc(LARGE);

        EXPECT_EQ((way ? belay_pipe : belay_stream_pair)(&reader, &writer), 0);
        EXPECT_EQ(belay_run(&config, through_pipe, .reader = reader, .writer = writer, .sent = sent,
                            .received = received),
                  0);
        belay_stream_close(reader);
        belay_stream_close(writer);
        free(received);
    }
    free(sent);
}
