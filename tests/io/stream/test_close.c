/* Closing a TCP stream: what was written arrives or is reported, and no cut reads as a clean end.
 */
#include "tests/support/sockets.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* The reply fits in the sender's buffer, and is far more than the peer's takes. */
enum { PEER_BUFFER = 4096, REPLY = 100000, HUGE = 32 << 20 };

static char *pattern;

static int narrow_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    EXPECT_EQ(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){PEER_BUFFER}, sizeof(int)), 0);
    pattern = pattern ?: pattern_new(HUGE);
    return fd;
}

/* Makes a link with belay_accept(), and writes the reply to it. */
struct reply {
    struct link *link;
    belay_listener *listener;
};

BELAY_STATIC_TASK(reply)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, "127.0.0.1", 0));
    BELAY_DEFER(belay_listener_close(self->listener));
    const belay_address *address = belay_listener_address(self->listener);
    self->link->peer = narrow_socket();
    EXPECT_EQ(connect(self->link->peer, (const void *)&address->storage, address->size), 0);
    BELAY_AWAIT(belay_accept(self->listener, &self->link->stream));
    BELAY_CHECK(belay_stream_set_option(self->link->stream, SOL_SOCKET, SO_SNDBUF, 2 * REPLY));
    BELAY_AWAIT(belay_write(self->link->stream, pattern, REPLY));
    BELAY_END;
}

/* A task that starts with a reply on its way. The run must leave no descriptor, and `losses`. */
#define TEST_AFTER_REPLY(name, losses)                       \
    struct name {                                            \
        struct link *link;                                   \
        struct sink sink;                                    \
        int count;                                           \
        int fd;                                              \
    };                                                       \
    BELAY_DECLARE_STATIC(name);                              \
    struct name##_scene {                                    \
        struct link *link;                                   \
    };                                                       \
    BELAY_STATIC_TASK(name##_scene)                          \
    {                                                        \
        BELAY_BEGIN;                                         \
        BELAY_AWAIT(belay_call(reply, .link = self->link));  \
        BELAY_AWAIT(belay_call(name, .link = self->link));   \
        BELAY_END;                                           \
    }                                                        \
    TEST_ON_WORKERS(name)                                    \
    {                                                        \
        int descriptors = count_descriptors();               \
        struct link link = {0};                              \
        TEST_RUN(name##_scene, .link = &link);               \
        link_close(&link);                                   \
        EXPECT_EQ(count_descriptors(), descriptors);         \
        EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), losses); \
    }                                                        \
    BELAY_STATIC_TASK(name)

#define STREAM (self->link->stream)
#define PEER (self->link->peer)

/* Reads to the end, which must come with `ending` and after the whole reply. */
#define EXPECT_REPLY_THEN(ending)            \
    do {                                     \
        sink_start(&self->sink, PEER);       \
        AWAIT_UNTIL(self->sink.done);        \
        sink_join(&self->sink);              \
        EXPECT_GE(self->sink.size, REPLY);   \
        EXPECT_EQ(self->sink.error, ending); \
    } while (0)

static void close_stream(struct link *link)
{
    belay_stream_close(link->stream);
    link->stream = NULL;
}

static bool has_event(int fd, short events)
{
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, 0) > 0;
}

TEST_AFTER_REPLY(a_reply_outlasts_input_that_nobody_read, 0)
{
    BELAY_BEGIN;
    send_text(PEER, "\r\n");
    AWAIT_UNTIL(has_event(belay_stream_fd(STREAM), POLLIN));
    close_stream(self->link);
    EXPECT_REPLY_THEN(0);
    BELAY_END;
}

static void *upload(void *argument)
{
    struct sink *sink = argument;

    send_all(sink->fd, pattern, HUGE / 4);
    sink->done = true;
    return NULL;
}

TEST_AFTER_REPLY(a_peer_may_finish_its_upload_after_the_close_and_before_it_reads, 0)
{
    BELAY_BEGIN;
    close_stream(self->link);
    self->sink.fd = PEER;
    self->sink.thread = test_start_thread(upload, &self->sink);
    AWAIT_UNTIL(self->sink.done);
    sink_join(&self->sink);
    EXPECT_REPLY_THEN(0);
    BELAY_END;
}

static void *close_from_thread(void *link)
{
    close_stream(link);
    return NULL;
}

TEST_AFTER_REPLY(a_plain_thread_closes_as_a_task_does, 0)
{
    BELAY_BEGIN;
    test_join_thread(test_start_thread(close_from_thread, self->link));
    send_text(PEER, "late");
    EXPECT_REPLY_THEN(0);
    BELAY_END;
}

TEST_AFTER_REPLY(a_reply_comes_before_the_reset_for_a_missing_message, 0)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(0, belay_write(STREAM, "next", 4)), -ETIMEDOUT);
    close_stream(self->link);
    EXPECT_REPLY_THEN(-ECONNRESET);
    BELAY_END;
}

TEST_AFTER_REPLY(a_reply_comes_before_the_reset_for_a_torn_message, 0)
{
    BELAY_BEGIN;
    do
        EXPECT_AWAIT(belay_timeout(BELAY_MS(5), belay_write(STREAM, pattern + REPLY, HUGE - REPLY)),
                     -ETIMEDOUT);
    while (belay_stream_fd(STREAM) >= 0);
    EXPECT_REPLY_THEN(-ECONNRESET);
    BELAY_END;
}

TEST_AFTER_REPLY(a_peer_that_never_reads_is_given_up_and_reported, 1)
{
    BELAY_BEGIN;
    close_stream(self->link);
    BELAY_END;
}

TEST_AFTER_REPLY(a_reset_that_overtakes_the_reply_is_reported, 1)
{
    BELAY_BEGIN;
    close_stream(self->link);
    close_with_reset(PEER);
    PEER = -1;
    AWAIT_UNTIL(test_reports(BELAY_REPORT_ERROR));
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -ECONNRESET);
    EXPECT_CONTAINS(test_transcript(), "may not arrive");
    BELAY_END;
}

TEST_AFTER_REPLY(a_reset_after_a_half_close_is_reported_too, 1)
{
    BELAY_BEGIN;
    EXPECT_EQ(shutdown(PEER, SHUT_WR), 0);
    EXPECT_AWAIT(belay_read(STREAM, &self->count, 1), 0);
    close_with_reset(PEER);
    PEER = -1;
    close_stream(self->link);
    BELAY_END;
}

TEST_AFTER_REPLY(a_reset_that_the_program_saw_is_not_reported_again, 0)
{
    BELAY_BEGIN;
    close_with_reset(PEER);
    PEER = -1;
    EXPECT_AWAIT(belay_read(STREAM, &self->count, 1), -ECONNRESET);
    close_stream(self->link);
    BELAY_END;
}

TEST_AFTER_REPLY(an_abort_gives_up_the_reply_at_once, 0)
{
    BELAY_BEGIN;
    belay_stream_abort(STREAM);
    AWAIT_UNTIL(has_event(PEER, 0));
    BELAY_END;
}

TEST_AFTER_REPLY(an_abort_after_a_cut_gives_up_the_reply_too, 0)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(BELAY_MS(20), belay_write(STREAM, pattern, HUGE)), -ETIMEDOUT);
    belay_stream_abort(STREAM);
    AWAIT_UNTIL(has_event(PEER, 0));
    BELAY_END;
}

/* A close that waited would hold this worker, and the peer would never be read. */
TEST_AFTER_REPLY(a_close_does_not_wait_for_so_linger, 0)
{
    BELAY_BEGIN;
    struct linger hour = {.l_onoff = 1, .l_linger = 3600};
    EXPECT_EQ(setsockopt(belay_stream_fd(STREAM), SOL_SOCKET, SO_LINGER, &hour, sizeof hour), 0);
    close_stream(self->link);
    EXPECT_REPLY_THEN(0);
    BELAY_END;
}

TEST_AFTER_REPLY(a_detach_does_not_hide_a_missing_message, 0)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(0, belay_write(STREAM, "next", 4)), -ETIMEDOUT);
    EXPECT_AWAIT(belay_stream_detach(STREAM), -ECONNABORTED);
    BELAY_AWAIT(belay_write(STREAM, pattern + REPLY, 4));
    BELAY_AWAIT_INTO(self->fd, belay_stream_detach(STREAM));
    close(self->fd);
    EXPECT_REPLY_THEN(0);
    BELAY_END;
}

TEST_AFTER_REPLY(a_detach_does_not_hide_a_reset, 0)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_read(STREAM, &self->count, 1)), -ETIMEDOUT);
    close_with_reset(PEER);
    PEER = -1;
    EXPECT_AWAIT(belay_read(STREAM, &self->count, 1), -ECONNRESET);
    EXPECT_AWAIT(belay_stream_detach(STREAM), -ECONNRESET);
    BELAY_END;
}

static atomic_int calls_before_file_fails = -1;

static atomic_int peer_to_reset = -1;

/* As when a reset comes between two pieces of one sendfile(), which then returns only a count. */
static void swallow_reset(int fd)
{
    close_with_reset(atomic_exchange(&peer_to_reset, -1));
    BLOCK_UNTIL(has_event(fd, 0));
    EXPECT_EQ(send(fd, "", 1, MSG_NOSIGNAL), -1);
}

/* A network file system that goes down, with an error that a connection could have too. */
ssize_t sendfile(int out_fd, int in_fd, off_t *offset, size_t count)
{
    if (peer_to_reset >= 0) {
        swallow_reset(out_fd);
        return 1;
    }
    if (calls_before_file_fails-- != 0)
        return syscall(SYS_sendfile, out_fd, in_fd, offset, (count + 1) / 2);
    errno = EHOSTDOWN;
    return -1;
}

#define TEST_FILE_FAILS(name, calls)                                          \
    TEST_AFTER_REPLY(name, 0)                                                 \
    {                                                                         \
        BELAY_BEGIN;                                                          \
        self->fd = memfd_create("body", 0);                                   \
        BELAY_DEFER(close(self->fd));                                         \
        send_all(self->fd, pattern + REPLY, 1000);                            \
        calls_before_file_fails = (calls);                                    \
        EXPECT_AWAIT(belay_send_file(STREAM, self->fd, 0, 1000), -EHOSTDOWN); \
        close_stream(self->link);                                             \
        EXPECT_REPLY_THEN(-ECONNRESET);                                       \
        BELAY_END;                                                            \
    }

TEST_FILE_FAILS(a_file_that_fails_at_once_resets, 0)
TEST_FILE_FAILS(a_file_that_fails_part_way_resets, 1)

TEST_AFTER_REPLY(a_reset_in_the_middle_of_a_file_is_no_clean_end, 0)
{
    BELAY_BEGIN;
    peer_to_reset = PEER;
    PEER = -1;
    EXPECT_AWAIT(belay_send_file(STREAM, STDIN_FILENO, 0, 1000), -ECONNRESET);
    EXPECT_AWAIT(belay_read(STREAM, &self->count, 1), -ECONNRESET);
    BELAY_END;
}

struct replies {
    struct link *links;
    int count;
};

BELAY_STATIC_TASK(replies)
{
    BELAY_BEGIN;
    while (self->count--) {
        BELAY_AWAIT(belay_call(reply, .link = &self->links[self->count]));
        close_stream(&self->links[self->count]);
    }
    BELAY_END;
}

static belay_runtime *start_and_reply(struct link *links, int count)
{
    belay_runtime *runtime;
    belay_task *task;
    int status;

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(1)), 0);
    EXPECT_EQ(belay_submit(runtime, &task, replies, links, count), 0);
    EXPECT_EQ(belay_task_wait_blocking(task, BELAY_FOREVER, &status), 0);
    EXPECT_EQ(status, 0);
    belay_task_release(task);
    return runtime;
}

TEST(a_stop_waits_for_a_peer_that_is_reading)
{
    struct link link = {0};
    struct sink sink;
    belay_runtime *runtime = start_and_reply(&link, 1);

    sink_start(&sink, link.peer);
    EXPECT_EQ(belay_runtime_stop(runtime, TEST_HOUR), 0);
    sink_join(&sink);
    EXPECT_EQ(sink.size, REPLY);
    EXPECT_STR_EQ(test_complaints(), "");
}

TEST(a_stop_keeps_its_limit_and_leaves_the_rest_to_the_kernel)
{
    struct link link = {0};
    struct sink sink;

    EXPECT_EQ(belay_runtime_stop(start_and_reply(&link, 1), 0), 0);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -ESHUTDOWN);
    sink_start(&sink, link.peer);
    sink_join(&sink);
    EXPECT_EQ(sink.size, REPLY);
    EXPECT_EQ(sink.error, 0);
}

TEST(closes_in_the_background_take_a_quarter_of_the_descriptors_at_most)
{
    enum { LIMIT = 100, EXCESS = 3 };
    struct link links[LIMIT / 4 + EXCESS];

    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}), 0);
    belay_runtime *runtime = start_and_reply(links, LIMIT / 4 + EXCESS);
    BLOCK_UNTIL(test_reports(BELAY_REPORT_ERROR) >= EXCESS);
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EMFILE);
    EXPECT_EQ(belay_runtime_stop(runtime, 0), 0);
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), LIMIT / 4 + EXCESS);
}

struct half_of_a_duplex {
    struct link *link;
};

BELAY_STATIC_TASK(half_of_a_duplex)
{
    BELAY_BEGIN;
    send_text(PEER, "ask");
    BELAY_AWAIT(belay_write_some(STREAM, pattern, HUGE));
    close_stream(self->link);
    BELAY_END;
}

TEST(closing_an_adopted_writer_leaves_the_input_to_its_duplicate)
{
    struct link link = link_over_tcp();
    int duplicate = dup(belay_stream_fd(link.stream));

    pattern = pattern_new(HUGE);
    EXPECT_EQ(belay_run(test_config(1), half_of_a_duplex, &link), 0);
    EXPECT(has_event(duplicate, POLLIN));
    expect_to_receive(duplicate, "ask");
}

/* What a process has done when it exits without returning from belay_run(). */
enum last_act { ABORTED, TORE_A_MESSAGE, MISSED_A_MESSAGE, IS_MID_MESSAGE, MADE_UP_FOR_ONE };

struct send_huge {
    belay_stream *stream;
};

BELAY_STATIC_TASK(send_huge)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_write(self->stream, pattern, HUGE));
    BELAY_END;
}

struct act_and_exit {
    int fd;
    enum last_act act;
    belay_stream *stream;
    belay_group group;
};

BELAY_STATIC_TASK(act_and_exit)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_stream_adopt(&self->stream, self->fd));
    /* It leaves a watch with the driver, which holds back the close. */
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_wait_hangup(self->stream)), -ETIMEDOUT);
    if (self->act == ABORTED) {
        belay_stream_abort(self->stream);
    } else if (self->act == TORE_A_MESSAGE) {
        EXPECT_AWAIT(belay_timeout(BELAY_MS(20), belay_write(self->stream, pattern, HUGE)),
                     -ETIMEDOUT);
    } else if (self->act == IS_MID_MESSAGE) {
        BELAY_CHECK(belay_spawn(&self->group, send_huge, self->stream));
        AWAIT_UNTIL(count_waiting(self->stream, BELAY__WRITERS));
    } else {
        EXPECT_AWAIT(belay_timeout(0, belay_write(self->stream, pattern, 1)), -ETIMEDOUT);
        if (self->act == MADE_UP_FOR_ONE)
            BELAY_AWAIT(belay_write(self->stream, pattern, 1));
    }
    _exit(0);
    BELAY_END;
}

static int end_after_exit(enum last_act act)
{
    struct link link = link_over_tcp();
    int fd = dup(belay_stream_fd(link.stream)), status;
    struct sink sink;

    close_stream(&link);
    pid_t child = fork();
    if (child == 0)
        _exit(belay_run(test_config(1), act_and_exit, .fd = fd, .act = act) ?: 1);
    close(fd);
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    sink_start(&sink, link.peer);
    sink_join(&sink);
    link_close(&link);
    return sink.error;
}

TEST(an_exit_never_turns_a_cut_into_a_clean_end)
{
    pattern = pattern_new(HUGE);
    for (enum last_act act = ABORTED; act < MADE_UP_FOR_ONE; act++)
        EXPECT_EQ(end_after_exit(act), -ECONNRESET);
    EXPECT_EQ(end_after_exit(MADE_UP_FOR_ONE), 0);
}
