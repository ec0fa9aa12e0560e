/* Reading streams, and what a cancel or a close does to a read. */
#include "tests/support/sockets.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

static struct link (*const every_kind[])(void) = {link_over_tcp, link_over_unix, link_over_pipe};

#define RUN_ON_EVERY_KIND(config, task)                       \
    for (size_t kind = 0; kind < 3; kind++) {                 \
        int descriptors = count_descriptors();                \
        struct link link = every_kind[kind]();                \
        EXPECT_EQ(belay_run(config, task, .link = &link), 0); \
        link_close(&link);                                    \
        EXPECT_EQ(count_descriptors(), descriptors);          \
    }

/* A test whose one task has a link of each kind in turn, and some room to read into. */
#define TEST_WITH_LINK(name, ...)                                \
    struct name {                                                \
        struct link *link;                                       \
        belay_group group;                                       \
        belay_scope *scope;                                      \
        const char *view;                                        \
        char data[64];                                           \
        int count;                                               \
    };                                                           \
    BELAY_DECLARE_STATIC(name);                                  \
    TEST_ON_WORKERS(name)                                        \
    {                                                            \
        belay_config config = {.workers = workers, __VA_ARGS__}; \
        RUN_ON_EVERY_KIND(&config, name)                         \
    }                                                            \
    BELAY_STATIC_TASK(name)

#define STREAM (self->link->stream)
#define PEER (self->link->peer)
#define EXPECT_BYTES(data, text) EXPECT_EQ(memcmp(data, text, sizeof(text) - 1), 0)

/* One read of as many bytes as `text` has, which must give `status`. */
struct reader {
    belay_stream *stream;
    int status;
    const char *text;
    char data[16];
};

BELAY_STATIC_TASK(reader)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_read(self->stream, self->data, self->text ? strlen(self->text) : 1),
                 self->status);
    if (self->text)
        EXPECT_STR_EQ(self->data, self->text);
    BELAY_END;
}

TEST_WITH_LINK(a_read_gives_what_has_come_and_then_the_end)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_read(STREAM, self->data, 0), -EINVAL);
    send_text(PEER, "hello");
    link_close_peer(self->link);
    EXPECT_AWAIT(belay_read(STREAM, self->data, 2), 2);
    EXPECT_AWAIT(belay_read(STREAM, self->data + 2, 60), 3);
    EXPECT_BYTES(self->data, "hello");
    EXPECT_AWAIT(belay_read(STREAM, self->data, 60), 0);
    EXPECT_AWAIT(belay_read(STREAM, self->data, 60), 0);
    BELAY_END;
}

TEST_WITH_LINK(a_read_in_a_cancelled_scope_leaves_the_bytes)
{
    BELAY_BEGIN;
    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    belay_scope_cancel(self->scope);
    send_text(PEER, "one\n");

    /* The bytes are in the socket the first time, and in the stream the second. */
    for (self->count = 0; self->count < 2; self->count++) {
        EXPECT_AWAIT(belay_within(self->scope, belay_read(STREAM, self->data, 4)), -ECANCELED);
        EXPECT_AWAIT(belay_within(self->scope, belay_read_exactly(STREAM, self->data, 4)),
                     -ECANCELED);
        EXPECT_AWAIT(belay_within(self->scope, belay_read_until(STREAM, self->data, 4, "\n")),
                     -ECANCELED);
        EXPECT_AWAIT(belay_within(self->scope, belay_peek(STREAM, 1, &self->view)), -ECANCELED);
        EXPECT_EQ(self->data[0], 0);
        EXPECT_AWAIT(belay_peek(STREAM, 4, &self->view), 4);
    }
    EXPECT_BYTES(self->view, "one\n");
    BELAY_END;
}

static int count_in_flight(belay_stream *stream)
{
    belay__descriptor_lock(&stream->descriptor);
    int count = stream->descriptor.in_flight;
    belay__descriptor_unlock(&stream->descriptor);
    return count;
}

/* With no rescues, which end a receive that a worker has been slow to submit. */
TEST_WITH_LINK(a_cancelled_read_asks_nothing_of_the_kernel, .steal = BELAY_STEAL_NONE)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, reader, .stream = STREAM, .status = BELAY_CANCELLED));
    AWAIT_UNTIL(count_waiting(STREAM, BELAY__READERS) == 1 && count_in_flight(STREAM) == 1);
    belay_group_cancel(&self->group);
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    EXPECT_EQ(count_in_flight(STREAM), 1);

    send_text(PEER, "late");
    BELAY_AWAIT(belay_call(reader, .stream = STREAM, .status = 4, .text = "late"));
    BELAY_END;
}

TEST_WITH_LINK(reading_exactly_takes_all_or_nothing)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_read_exactly(STREAM, self->data, 0), 0);
    EXPECT_AWAIT(belay_read_exactly(STREAM, self->data, (size_t)1 << 31), -EINVAL);
    send_text(PEER, "abc");
    do
        EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_read_exactly(STREAM, self->data, 5)),
                     -ETIMEDOUT);
    while (belay_stream_buffered(STREAM) < 3);
    send_text(PEER, "defg");
    link_close_peer(self->link);
    EXPECT_AWAIT(belay_read_exactly(STREAM, self->data, 5), 5);
    EXPECT_AWAIT(belay_read_exactly(STREAM, self->data + 5, 5), -ENODATA);
    EXPECT_AWAIT(belay_read_exactly(STREAM, self->data + 5, 2), 2);
    EXPECT_BYTES(self->data, "abcdefg");
    EXPECT_AWAIT(belay_read_exactly(STREAM, self->data, 5), 0);
    BELAY_END;
}

TEST_WITH_LINK(reading_until_finds_a_split_delimiter_and_keeps_to_its_limit)
{
    BELAY_BEGIN;
    send_text(PEER, "one\r");
    do
        EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_read_until(STREAM, self->data, 64, "\r\n")),
                     -ETIMEDOUT);
    while (belay_stream_buffered(STREAM) < 4);
    send_all(PEER, "\nlonger\r\nz\0tail", 15);
    link_close_peer(self->link);

    EXPECT_AWAIT(belay_read_until(STREAM, self->data, 64, "\r\n"), 5);
    EXPECT_BYTES(self->data, "one\r\n");
    EXPECT_AWAIT(belay_read_until(STREAM, self->data, 7, "\r\n"), -EMSGSIZE);
    EXPECT_AWAIT(belay_read_until(STREAM, self->data, 8, "\r\n"), 8);
    EXPECT_BYTES(self->data, "longer\r\n");
    EXPECT_AWAIT(belay_read_until(STREAM, self->data, 64, ""), 2);
    EXPECT_AWAIT(belay_read_until(STREAM, self->data, 64, "\r\n"), -ENODATA);
    EXPECT_AWAIT(belay_read_until(STREAM, self->data, 64, "l"), 4);
    EXPECT_AWAIT(belay_read_until(STREAM, self->data, 64, "\r\n"), 0);
    BELAY_END;
}

TEST_WITH_LINK(a_peek_shows_bytes_until_they_are_consumed)
{
    BELAY_BEGIN;
    send_text(PEER, "ab");
    EXPECT_AWAIT(belay_peek(STREAM, 1, &self->view), 2);
    send_text(PEER, "cd");
    EXPECT_AWAIT(belay_peek(STREAM, 3, &self->view), 4);
    belay_stream_consume(STREAM, 1);
    link_close_peer(self->link);
    EXPECT_AWAIT(belay_peek(STREAM, 10, &self->view), 3);
    EXPECT_BYTES(self->view, "bcd");
    belay_stream_consume(STREAM, 3);
    EXPECT_AWAIT(belay_peek(STREAM, 1, &self->view), 0);
    BELAY_END;
}

TEST_WITH_LINK(a_hangup_is_seen_past_unread_bytes)
{
    BELAY_BEGIN;
    send_text(PEER, "unread");
    EXPECT_AWAIT(belay_timeout(BELAY_MS(2), belay_wait_hangup(STREAM)), -ETIMEDOUT);
    link_close_peer(self->link);
    EXPECT_AWAIT(belay_wait_hangup(STREAM), 0);
    EXPECT_AWAIT(belay_wait_hangup(STREAM), 0);
    BELAY_AWAIT(belay_call(reader, .stream = STREAM, .status = 6, .text = "unread"));
    BELAY_END;
}

TEST_WITH_LINK(readers_take_turns_in_order)
{
    BELAY_BEGIN;
    for (self->count = 0; self->count < 3; self->count++) {
        static const char *const texts[] = {"ab", "cd", "ef"};

        BELAY_CHECK(belay_spawn(&self->group, reader, .stream = STREAM, .status = 2,
                                .text = texts[self->count]));
        AWAIT_UNTIL(count_waiting(STREAM, BELAY__READERS) == self->count + 1);
    }
    send_text(PEER, "abcdef");
    BELAY_END;
}

TEST_WITH_LINK(a_close_ends_a_read_and_spares_the_next_user_of_the_number)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, reader, .stream = STREAM, .status = -EBADF));
    AWAIT_UNTIL(count_waiting(STREAM, BELAY__READERS) == 1);
    belay_stream_close(STREAM);
    STREAM = NULL;
    BELAY_AWAIT(belay_join(&self->group));

    /* The other end sees the close, whichever way it faces. */
    signal(SIGPIPE, SIG_IGN);
    AWAIT_UNTIL(write(PEER, "x", 1) < 0);
    link_close_peer(self->link);
    *self->link = link_over_unix();
    send_text(PEER, "new");
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    BELAY_AWAIT(belay_call(reader, .stream = STREAM, .status = 3, .text = "new"));
    BELAY_END;
}

TEST_WITH_LINK(a_sharer_keeps_a_closed_stream_but_cannot_use_it)
{
    BELAY_BEGIN;
    belay_stream_release(belay_stream_retain(STREAM));
    send_text(PEER, "ab");
    BELAY_AWAIT(belay_call(reader, .stream = STREAM, .status = 1, .text = "a"));
    belay_stream_close(belay_stream_retain(STREAM));
    EXPECT_AWAIT(belay_read(STREAM, self->data, 1), -EBADF);
    EXPECT_AWAIT(belay_write(STREAM, "x", 1), -EBADF);
    EXPECT_AWAIT(belay_wait_hangup(STREAM), -EBADF);
    EXPECT_EQ(belay_stream_fd(STREAM), -EBADF);
    EXPECT_EQ(belay_stream_set_option(STREAM, SOL_SOCKET, SO_KEEPALIVE, 1), -EBADF);
    BELAY_END;
}

TEST_WITH_LINK(a_detached_descriptor_has_lost_nothing_and_blocks_again)
{
    BELAY_BEGIN;
    send_text(PEER, "ab");
    EXPECT_AWAIT(belay_peek(STREAM, 2, &self->view), 2);
    EXPECT_AWAIT(belay_stream_detach(STREAM), -EBUSY);
    belay_stream_consume(STREAM, 2);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_read(STREAM, self->data, 1)), -ETIMEDOUT);

    BELAY_AWAIT_INTO(self->count, belay_stream_detach(STREAM));
    EXPECT_AWAIT(belay_read(STREAM, self->data, 1), -EBADF);
    EXPECT_EQ(fcntl(self->count, F_GETFL) & O_NONBLOCK, 0);
    send_text(PEER, "cd");
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    EXPECT_EQ(read(self->count, self->data, 64), 2);
    close(self->count);
    BELAY_END;
}

TEST_WITH_LINK(a_select_takes_bytes_only_if_its_read_wins)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_select(&self->count, belay_on_read(STREAM, self->data, 64),
                              belay_on_readable(STREAM), belay_on_hangup(STREAM),
                              belay_on_read(NULL, self->data, 64), belay_on_timeout(BELAY_MS(1))),
                 4);
    send_text(PEER, "abc");
    EXPECT_AWAIT(belay_select(&self->count, belay_on_hangup(STREAM), belay_on_readable(STREAM)), 1);
    EXPECT_EQ(self->count, 3);
    EXPECT_AWAIT(belay_select_ordered(&self->count, belay_on_timeout(0),
                                      belay_on_read(STREAM, self->data, 64)),
                 0);
    EXPECT_AWAIT(belay_select(&self->count, belay_on_read(STREAM, self->data, 64)), 0);
    EXPECT_EQ(self->count, 3);
    EXPECT_BYTES(self->data, "abc");

    /* A select stands behind the readers that are in line. */
    BELAY_CHECK(belay_spawn(&self->group, reader, .stream = STREAM, .status = 1, .text = "d"));
    AWAIT_UNTIL(count_waiting(STREAM, BELAY__READERS) == 1);
    send_text(PEER, "de");
    EXPECT_AWAIT(belay_select(&self->count, belay_on_read(STREAM, self->data, 64)), 0);
    EXPECT_BYTES(self->data, "e");

    link_close_peer(self->link);
    EXPECT_AWAIT(belay_select(&self->count, belay_on_hangup(STREAM)), 0);
    EXPECT_AWAIT(belay_select(&self->count, belay_on_readable(STREAM)), 0);
    EXPECT_EQ(self->count, 0);
    BELAY_END;
}

static int count_selects(belay_stream *stream)
{
    int count = 0;

    belay__descriptor_lock(&stream->descriptor);
    for (belay_link *link = stream->descriptor.selects.first; link; link = link->next)
        count++;
    belay__descriptor_unlock(&stream->descriptor);
    return count;
}

struct selector {
    belay_stream *stream;
    int status;
    int result;
};

BELAY_STATIC_TASK(selector)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_select_ordered(&self->result, belay_on_readable(self->stream),
                                      belay_on_hangup(self->stream)),
                 0);
    EXPECT_EQ(self->result, self->status);
    BELAY_END;
}

TEST_WITH_LINK(a_stream_cannot_be_detached_under_a_select)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, selector, .stream = STREAM, .status = 1));
    AWAIT_UNTIL(count_selects(STREAM) == 2);
    EXPECT_AWAIT(belay_stream_detach(STREAM), -EBUSY);
    send_text(PEER, "x");
    BELAY_END;
}

struct close_under_select {
    struct link *link;
    belay_group group;
};

BELAY_STATIC_TASK(close_under_select)
{
    BELAY_BEGIN;
    for (int i = 0; i < 100; i++)
        BELAY_CHECK(belay_spawn(&self->group, selector, .stream = STREAM, .status = -EBADF));
    AWAIT_UNTIL(count_selects(STREAM) == 200);
    belay_stream_close(STREAM);
    STREAM = NULL;
    BELAY_END;
}

/* On one worker, where a select that is watching is certain to be parked. */
TEST(the_last_close_ends_a_parked_select_as_it_does_a_read)
{
    RUN_ON_EVERY_KIND(test_config(1), close_under_select)
}

struct read_to_reset {
    struct link *link;
    bool write_first;
    char data[8];
    int status;
};

BELAY_STATIC_TASK(read_to_reset)
{
    BELAY_BEGIN;
    close_with_reset(PEER);
    PEER = -1;
    while (self->write_first && self->status == 0)
        BELAY_CATCH(self->status, belay_write(STREAM, "x", 1));
    EXPECT_AWAIT(belay_read(STREAM, self->data, 8), -ECONNRESET);
    EXPECT_AWAIT(belay_read_exactly(STREAM, self->data, 8), -ECONNRESET);
    BELAY_END;
}

TEST(a_reset_is_never_a_clean_end_even_if_a_write_heard_of_it_first)
{
    for (int write_first = 0; write_first < 2; write_first++) {
        struct link link = link_over_tcp();

        EXPECT_EQ(belay_run(NULL, read_to_reset, .link = &link, .write_first = write_first), 0);
        link_close(&link);
    }
}

static void *reset_soon(void *argument)
{
    struct link *link = argument;

    test_nap((int64_t)test_random_below(BELAY_US(100)));
    close_with_reset(link->peer);
    return NULL;
}

struct write_until_refused {
    belay_stream *stream;
    int status;
};

BELAY_STATIC_TASK(write_until_refused)
{
    BELAY_BEGIN;
    while (self->status == 0) {
        /* The kernel holds a receive's news back until the worker next enters it, to send. */
        test_compute((int64_t)test_random_below(BELAY_US(30)));
        BELAY_CATCH(self->status, belay_write(self->stream, "x", 1));
    }
    BELAY_END;
}

struct a_reset_is_no_clean_end_when_a_write_and_a_read_race_to_hear_of_it {
    struct link link;
    belay_group group;
    pthread_t thread;
    int round;
};

TEST_TASK(a_reset_is_no_clean_end_when_a_write_and_a_read_race_to_hear_of_it)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(200); self->round++) {
        self->link = link_over_tcp();
        BELAY_CHECK(
            belay_spawn(&self->group, reader, .stream = self->link.stream, .status = -ECONNRESET));
        BELAY_CHECK(belay_spawn_on(&self->group, self->round % belay_worker_count(),
                                   write_until_refused, .stream = self->link.stream));
        self->thread = test_start_thread(reset_soon, &self->link);
        BELAY_AWAIT(belay_join(&self->group));
        test_join_thread(self->thread);
        belay_stream_close(self->link.stream);
    }
    BELAY_END;
}

enum { DRIPPED_BYTES = 1 << 19, GUARD = 32, ROOM = 3000 };

static void *drip(void *argument)
{
    struct link *link = argument;
    char *data = pattern_new(DRIPPED_BYTES);

    for (size_t done = 0, size; done < DRIPPED_BYTES; done += size) {
        size = 1 + test_random_below(test_random_below(64) ? 400 : 40000);
        if (size > DRIPPED_BYTES - done)
            size = DRIPPED_BYTES - done;
        send_all(link->peer, data + done, size);
        usleep(test_random_below(60));
    }
    free(data);
    link_close_peer(link);
    return NULL;
}

/* Any kind of read, into `data`. Gives the number of bytes. */
struct any_read {
    belay_stream *stream;
    char *data;
    size_t size;
    const char *view;
    int status;
};

BELAY_STATIC_TASK(any_read)
{
    BELAY_BEGIN;
    switch (test_random_below(5)) {
    case 0:
        BELAY_CATCH(self->status, belay_read_exactly(self->stream, self->data, self->size));
        break;
    case 1:
        BELAY_CATCH(self->status, belay_read_until(self->stream, self->data, self->size, "\n"));
        if (self->status > 0)
            EXPECT_EQ(memchr(self->data, '\n', self->status), self->data + self->status - 1);
        break;
    case 2:
        BELAY_AWAIT_INTO(self->status, belay_peek(self->stream, self->size, &self->view));
        /* What arrives meanwhile must not move the bytes. */
        BELAY_AWAIT(belay_sleep(BELAY_US(10)));
        if (self->status > (int)self->size)
            self->status = (int)self->size;
        memcpy(self->data, self->view, self->status);
        belay_stream_consume(self->stream, self->status);
        break;
    case 3:
        BELAY_AWAIT(
            belay_select(&self->status, belay_on_read(self->stream, self->data, self->size)));
        break;
    default:
        BELAY_CATCH(self->status, belay_read(self->stream, self->data, self->size));
    }
    BELAY_RETURN(self->status);
    BELAY_END;
}

struct rebuild {
    struct link *link;
    pthread_t peer;
    size_t position, size;
    int status;
    char untouched[GUARD + ROOM + GUARD];
    char data[GUARD + ROOM + GUARD];
};

BELAY_STATIC_TASK(rebuild)
{
    BELAY_BEGIN;
    EXPECT_EQ(pthread_create(&self->peer, NULL, drip, self->link), 0);
    memset(self->untouched, '#', sizeof self->untouched);
    memset(self->data, '#', sizeof self->data);
    do {
        self->size = 1 + test_random_below(ROOM);
        BELAY_CATCH(self->status,
                    belay_timeout(BELAY_US(1 + test_random_below(150)),
                                  belay_call(any_read, .stream = STREAM, .data = self->data + GUARD,
                                             .size = self->size)));
        if (self->status > 0) {
            pattern_expect(self->data + GUARD, self->status, self->position);
            memset(self->data + GUARD, '#', self->status);
            self->position += self->status;
        } else if (self->status < 0) {
            EXPECT(self->status == -ETIMEDOUT || self->status == -EMSGSIZE ||
                   self->status == -ENODATA);
        }
        /* Neither belay nor the kernel writes outside the result, now or later. */
        EXPECT_EQ(memcmp(self->data, self->untouched, sizeof self->data), 0);
    } while (self->status != 0);
    EXPECT_EQ(self->position, DRIPPED_BYTES);
    EXPECT_EQ(pthread_join(self->peer, NULL), 0);
    BELAY_END;
}

TEST_ON_WORKERS(reads_that_time_out_lose_and_repeat_nothing)
{
    belay_config config = {.workers = workers};

    RUN_ON_EVERY_KIND(&config, rebuild)
}

TEST_ON_WORKERS(reads_lose_nothing_in_the_smallest_ring_and_pool)
{
    belay_config config = cramped_config(workers);

    RUN_ON_EVERY_KIND(&config, rebuild)
}

struct misuse {
    struct link link;
};

BELAY_STATIC_TASK(misuse)
{
    BELAY_BEGIN;
    char local[8];
    /* belay-check: allow */
    BELAY_AWAIT(belay_read(self->link.stream, local, sizeof local));
    BELAY_END;
}

TEST_ABORTS(a_buffer_on_the_stack_stops_the_program, "test_read.c")
{
    belay_run(NULL, misuse, .link = link_over_unix());
}

struct read_line {
    belay_stream *stream;
    char data[8];
};

BELAY_STATIC_TASK(read_line)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_read_until(self->stream, self->data, sizeof self->data, "\n"), 5);
    EXPECT_BYTES(self->data, "abcd\n");
    BELAY_END;
}

struct a_wrong_consume_is_an_error_and_discards_nothing {
    struct link link;
    belay_group group;
    const char *view;
};

TEST_TASK(a_wrong_consume_is_an_error_and_discards_nothing)
{
    BELAY_BEGIN;
    self->link = link_over_unix();
    BELAY_DEFER(link_close(&self->link));
    send_text(self->link.peer, "abcd");
    EXPECT_AWAIT(belay_peek(self->link.stream, 4, &self->view), 4);
    EXPECT_EQ(belay_stream_consume(self->link.stream, 5), -EINVAL);
    EXPECT_CONTAINS(test_last_report(BELAY_REPORT_MISUSE).message, "5 bytes, with 4 buffered");

    BELAY_CHECK(belay_spawn(&self->group, read_line, .stream = self->link.stream));
    AWAIT_UNTIL(count_waiting(self->link.stream, BELAY__READERS));
    EXPECT_EQ(belay_stream_consume(self->link.stream, 3), -EBUSY);
    EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 2);
    send_text(self->link.peer, "\n");
    BELAY_END;
}

TEST(only_streams_can_be_adopted)
{
    int refused[] = {open("/", O_RDONLY), socket(AF_INET, SOCK_DGRAM, 0)};
    belay_stream *stream = NULL;

    for (int i = 0; i < 2; i++) {
        EXPECT_EQ(belay_stream_adopt(&stream, refused[i]), -EINVAL);
        EXPECT_EQ(fcntl(refused[i], F_GETFL) & O_NONBLOCK, 0);
        EXPECT_EQ(close(refused[i]), 0);
    }
    EXPECT_EQ(belay_stream_adopt(&stream, -1), -EBADF);
    EXPECT_EQ(stream, NULL);
}
