/* Descriptors that come from elsewhere or go there: files as streams, and who finds them blocking.
 */
#include "tests/support/sockets.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

enum { SIZE = 1 << 20 };

static bool blocks(int fd)
{
    return !(fcntl(fd, F_GETFL) & O_NONBLOCK);
}

static int file_with(const char *text)
{
    int fd = memfd_create("stream", 0);

    send_text(fd, text);
    EXPECT_EQ(lseek(fd, 0, SEEK_SET), 0);
    return fd;
}

struct a_file_is_written_and_read_as_a_stream {
    belay_stream *stream;
    char *data;
    struct iovec pieces[2];
    int fd;
};

TEST_TASK(a_file_is_written_and_read_as_a_stream)
{
    BELAY_BEGIN;
    self->data = pattern_new(SIZE);
    self->fd = file_with("");
    BELAY_DEFER(free(self->data), belay_stream_close(self->stream));
    BELAY_CHECK(belay_stream_adopt(&self->stream, dup(self->fd)));
    self->pieces[0] = (struct iovec){self->data + 10, 90};
    self->pieces[1] = (struct iovec){self->data + 100, SIZE - 100};
    EXPECT_AWAIT(belay_write(self->stream, self->data, 10), 0);
    EXPECT_AWAIT(belay_writev(self->stream, self->pieces, 2), 0);
    belay_stream_close(self->stream);

    memset(self->data, 0, SIZE);
    EXPECT_EQ(lseek(self->fd, 0, SEEK_SET), 0);
    BELAY_CHECK(belay_stream_adopt(&self->stream, self->fd));
    EXPECT_AWAIT(belay_read(self->stream, self->data, 7), 7);
    EXPECT_AWAIT(belay_read_exactly(self->stream, self->data + 7, SIZE - 7), SIZE - 7);
    pattern_expect(self->data, SIZE, 0);
    EXPECT_AWAIT(belay_read(self->stream, self->data, 1), 0);
    EXPECT_AWAIT(belay_wait_hangup(self->stream), 0);
    BELAY_END;
}

struct a_file_is_left_where_its_reader_stopped {
    belay_stream *stream;
    char line[16];
    int fd, result;
};

TEST_TASK(a_file_is_left_where_its_reader_stopped)
{
    BELAY_BEGIN;
    self->fd = file_with("one\ntwo\nthree\n");
    BELAY_CHECK(belay_stream_adopt(&self->stream, dup(self->fd)));
    EXPECT_AWAIT(belay_select(&self->result, belay_on_read(self->stream, self->line, 4)), 0);
    EXPECT_AWAIT(belay_read_until(self->stream, self->line + 4, 12, "\n"), 4);
    EXPECT_STR_EQ(self->line, "one\ntwo\n");
    EXPECT_AWAIT(belay_write(self->stream, "misplaced", 9), -EBUSY);
    belay_stream_close(self->stream);
    EXPECT_EQ(lseek(self->fd, 0, SEEK_CUR), 8);
    BELAY_END;
}

struct a_write_to_a_file_gives_the_files_error {
    belay_stream *stream;
};

TEST_TASK(a_write_to_a_file_gives_the_files_error)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_stream_adopt(&self->stream, open("/proc/self/exe", O_RDONLY)));
    EXPECT_AWAIT(belay_write(self->stream, "x", 1), -EBADF);
    belay_stream_close(self->stream);
    BELAY_END;
}

static int keep_thread(void *released)
{
    BLOCK_UNTIL(*(atomic_bool *)released);
    return 0;
}

struct fill_pool {
    atomic_bool *released;
};

BELAY_STATIC_TASK(fill_pool)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_blocking(keep_thread, self->released));
    BELAY_END;
}

struct write_behind_a_job {
    int fd;
    belay_stream *stream;
    belay_group group;
    atomic_bool released;
};

BELAY_STATIC_TASK(write_behind_a_job)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_stream_adopt(&self->stream, dup(self->fd)));
    BELAY_DEFER(belay_stream_close(self->stream));
    BELAY_CHECK(belay_spawn(&self->group, fill_pool, &self->released));
    BELAY_AWAIT(belay_yield());
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_write(self->stream, "never", 5)), -ETIMEDOUT);
    self->released = true;
    EXPECT_AWAIT(belay_write(self->stream, "ok", 2), 0);
    BELAY_END;
}

TEST(a_cancel_withdraws_a_file_write_that_is_only_queued)
{
    belay_config config = {.workers = 1, .blocking_threads = 1};
    int fd = file_with("");

    EXPECT_EQ(belay_run(&config, write_behind_a_job, .fd = fd), 0);
    EXPECT_EQ(lseek(fd, 0, SEEK_END), 2);
}

struct try_to_read {
    belay_stream *stream;
    char byte;
};

BELAY_STATIC_TASK(try_to_read)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_read(self->stream, &self->byte, 1)), -ETIMEDOUT);
    BELAY_END;
}

static belay_stream *adopt_duplicate_and_use(int fd)
{
    belay_stream *stream;

    EXPECT_EQ(belay_stream_adopt(&stream, dup(fd)), 0);
    EXPECT_EQ(belay_run(test_config(1), try_to_read, .stream = stream), 0);
    return stream;
}

TEST(an_adopted_socket_keeps_its_flags)
{
    struct link link = link_over_unix();
    belay_stream *stream = adopt_duplicate_and_use(link.peer);

    EXPECT(blocks(link.peer));
    belay_stream_close(stream);
    link_close(&link);
}

TEST(the_last_stream_on_a_pipe_makes_it_blocking_again)
{
    int fds[2];

    EXPECT_EQ(pipe(fds), 0);
    belay_stream *first = adopt_duplicate_and_use(fds[0]);
    belay_stream *second = adopt_duplicate_and_use(fds[0]);
    belay_stream_close(first);
    EXPECT(!blocks(fds[0]));
    belay_stream_close(second);
    EXPECT(blocks(fds[0]));
}

TEST(two_opens_of_one_pipe_are_each_left_as_they_were)
{
    char path[32];
    int fds[2];

    EXPECT_EQ(pipe(fds), 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fds[0]);
    int reopened = open(path, O_RDONLY | O_NONBLOCK);
    belay_stream *first = adopt_duplicate_and_use(fds[0]);
    belay_stream *second = adopt_duplicate_and_use(reopened);
    belay_stream_close(first);
    belay_stream_close(second);
    EXPECT(blocks(fds[0]));
    EXPECT(!blocks(reopened));
}

struct hand_out {
    int (*make)(belay_stream **, belay_stream **);
    belay_stream *ends[2];
    char byte;
    int i, fd;
};

BELAY_STATIC_TASK(hand_out)
{
    BELAY_BEGIN;
    BELAY_CHECK(self->make(&self->ends[0], &self->ends[1]));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_read(self->ends[0], &self->byte, 1)), -ETIMEDOUT);
    EXPECT(blocks(belay_stream_fd(self->ends[1])));
    BELAY_AWAIT(belay_write(self->ends[1], "x", 1));
    BELAY_AWAIT(belay_read(self->ends[0], &self->byte, 1));
    for (; self->i < 2; self->i++) {
        BELAY_AWAIT_INTO(self->fd, belay_stream_detach(self->ends[self->i]));
        EXPECT(blocks(self->fd));
        belay_stream_close(self->ends[self->i]);
    }
    BELAY_END;
}

TEST_ON_WORKERS(an_end_that_is_handed_out_blocks)
{
    TEST_RUN(hand_out, .make = belay_pipe);
    TEST_RUN(hand_out, .make = belay_stream_pair);
}

struct write_to_nobody {
    belay_stream *reader, *writer;
    int fd;
};

BELAY_STATIC_TASK(write_to_nobody)
{
    BELAY_BEGIN;
    self->fd = file_with("body");
    BELAY_CHECK(belay_pipe(&self->reader, &self->writer));
    belay_stream_close(self->reader);
    EXPECT_AWAIT(belay_write(self->writer, "x", 1), -EPIPE);
    belay_stream_close(self->writer);
    BELAY_CHECK(belay_stream_pair(&self->reader, &self->writer));
    belay_stream_close(self->reader);
    EXPECT_AWAIT(belay_send_file(self->writer, self->fd, 0, 4), -EPIPE);
    belay_stream_close(self->writer);
    BELAY_END;
}

TEST_ON_WORKERS(no_write_raises_sigpipe)
{
    signal(SIGPIPE, SIG_DFL);
    TEST_RUN(write_to_nobody);
}
