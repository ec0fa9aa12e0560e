/* Files. Each test works in a directory of its own, which it must leave empty. */
#include "tests/sched/compose/common.h"

#include "sched/state/runtime.h"

#include <limits.h>

enum { LARGE = 5 * 1024 * 1024 + 17 };

static char directory[] = "/tmp/belay-test-XXXXXX";

static void enter_directory(void)
{
    EXPECT(mkdtemp(directory));
    EXPECT_EQ(chdir(directory), 0);
}

static void leave_directory(void)
{
    EXPECT_EQ(rmdir(directory), 0);
}

#define EXPECT_RUNS_IN_DIRECTORY(...) \
    do {                              \
        enter_directory();            \
        EXPECT_RUNS(__VA_ARGS__);     \
        leave_directory();            \
    } while (0)

static belay_config one_thread(int workers)
{
    belay_config config = listening(workers);

    config.blocking_threads = 1;
    return config;
}

struct life {
    int fd;
    char *data;
    struct stat info;
};

BELAY_STATIC_TASK(life)
{
    BELAY_BEGIN;
    self->data = pattern_new(LARGE);
    BELAY_DEFER(free(self->data));
    BELAY_AWAIT_INTO(self->fd, belay_file_open("draft", O_RDWR | O_CREAT | O_EXCL, 0600));
    EXPECT_EQ(fcntl(self->fd, F_GETFD), FD_CLOEXEC);
    EXPECT_AWAIT(belay_file_write(self->fd, self->data + 10, LARGE - 10, 10), 0);
    EXPECT_AWAIT(belay_file_write(self->fd, self->data, 10, 0), 0);
    EXPECT_AWAIT(belay_file_sync(self->fd), 0);
    EXPECT_AWAIT(belay_file_fstat(self->fd, &self->info), 0);
    EXPECT_EQ(self->info.st_size, LARGE);

    memset(self->data, 0, LARGE);
    EXPECT_AWAIT(belay_file_read(self->fd, self->data, LARGE, 3), LARGE - 3);
    pattern_expect(self->data, LARGE - 3, 3);
    EXPECT_AWAIT(belay_file_read(self->fd, self->data, 100, LARGE - 40), 40);
    pattern_expect(self->data, 40, LARGE - 40);
    EXPECT_AWAIT(belay_file_read(self->fd, self->data, 100, INT64_C(1) << 40), 0);
    EXPECT_EQ(posix_fadvise(self->fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    EXPECT_AWAIT(belay_file_read(self->fd, self->data, 60000, 1000), 60000);
    pattern_expect(self->data, 60000, 1000);
    EXPECT_EQ(lseek(self->fd, 0, SEEK_CUR), 0);
    EXPECT_AWAIT(belay_file_close(&self->fd), 0);
    EXPECT_EQ(self->fd, -1);

    EXPECT_AWAIT(belay_file_rename("draft", "final"), 0);
    EXPECT_AWAIT(belay_file_stat("draft", &self->info), -ENOENT);
    self->info = (struct stat){0};
    EXPECT_AWAIT(belay_file_stat("final", &self->info), 0);
    EXPECT_EQ(self->info.st_mode, S_IFREG | 0600);
    EXPECT_AWAIT(belay_file_unlink("final"), 0);
    BELAY_END;
}

TEST_ON_WORKERS(a_file_is_written_read_renamed_and_removed)
{
    EXPECT_RUNS_IN_DIRECTORY(listening(workers), life);
}

struct blunder {
    int fd;
    char byte;
};

BELAY_STATIC_TASK(blunder)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_file_open("missing", O_RDONLY, 0), -ENOENT);
    EXPECT_AWAIT(belay_file_open(NULL, O_RDONLY, 0), -EINVAL);
    EXPECT_AWAIT(belay_file_rename("missing", NULL), -EINVAL);
    EXPECT_AWAIT(belay_file_rename("missing", "other"), -ENOENT);
    EXPECT_AWAIT(belay_file_unlink("missing"), -ENOENT);
    EXPECT_AWAIT(belay_file_sync(-1), -EBADF);
    EXPECT_AWAIT(belay_file_read(-1, &self->byte, 1, 0), -EBADF);

    BELAY_AWAIT_INTO(self->fd, belay_file_open(".", O_RDONLY, 0));
    EXPECT_AWAIT(belay_file_read(self->fd, &self->byte, 1, 0), -EISDIR);
    EXPECT_AWAIT(belay_file_read(self->fd, &self->byte, 1, -1), -EINVAL);
    EXPECT_AWAIT(belay_file_read(self->fd, &self->byte, (size_t)INT_MAX + 1, 0), -EINVAL);
    EXPECT_AWAIT(belay_file_write(self->fd, &self->byte, 1, 0), -EBADF);
    EXPECT_AWAIT(belay_file_close(&self->fd), 0);
    EXPECT_AWAIT(belay_file_close(&self->fd), -EBADF);
    BELAY_END;
}

TEST(errors_name_their_cause)
{
    EXPECT_RUNS_IN_DIRECTORY(listening(1), blunder);
}

struct block_pool {
    struct gate *gate;
};

BELAY_STATIC_TASK(block_pool)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_blocking(pass_gate, self->gate));
    BELAY_END;
}

#define EXPECT_WITHDRAWN(op) EXPECT_AWAIT(belay_timeout(BELAY_MS(1), op), -ETIMEDOUT)

struct withdraw {
    struct gate gate;
    belay_group group;
    int fd;
    char *data;
    struct stat info;
};

BELAY_STATIC_TASK(withdraw)
{
    BELAY_BEGIN;
    self->data = pattern_new(LARGE);
    BELAY_DEFER(free(self->data));
    BELAY_AWAIT_INTO(self->fd, belay_file_open("kept", O_RDWR | O_CREAT, 0600));
    BELAY_AWAIT(belay_file_write(self->fd, self->data, LARGE, 0));
    BELAY_CHECK(belay_spawn(&self->group, block_pool, .gate = &self->gate));
    AWAIT_UNTIL(self->gate.arrivals);

    /* With the pool full, only what the worker does itself can finish. */
    EXPECT_WITHDRAWN(belay_file_read(self->fd, self->data, LARGE, 0));
    if (preadv2(self->fd, &(struct iovec){self->data, 100}, 1, 0, RWF_NOWAIT) == 100)
        EXPECT_AWAIT(belay_file_read(self->fd, self->data, 100, 0), 100);
    EXPECT_AWAIT(belay_timeout(0, belay_file_read(self->fd, self->data, 100, 0)), -ETIMEDOUT);
    EXPECT_WITHDRAWN(belay_file_write(self->fd, "more", 4, LARGE));
    EXPECT_WITHDRAWN(belay_file_open("new", O_WRONLY | O_CREAT, 0600));
    EXPECT_WITHDRAWN(belay_file_rename("kept", "moved"));
    EXPECT_WITHDRAWN(belay_file_unlink("kept"));
    EXPECT_WITHDRAWN(belay_file_stat("kept", &self->info));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_file_close(&self->fd)), 0);

    self->gate.open = true;
    BELAY_AWAIT(belay_file_stat("kept", &self->info));
    EXPECT_EQ(self->info.st_size, LARGE);
    BELAY_AWAIT(belay_file_unlink("kept"));
    BELAY_END;
}

TEST_ON_WORKERS(large_reads_leave_the_worker_and_a_cancel_changes_nothing_but_still_closes)
{
    EXPECT_RUNS_IN_DIRECTORY(one_thread(workers), withdraw);
}

struct close_late {
    struct gate gate;
    belay_group group;
    int fd, number;
};

BELAY_STATIC_TASK(close_late)
{
    BELAY_BEGIN;
    self->fd = self->number = open("/", O_RDONLY);
    EXPECT_AWAIT(belay_timeout(0, belay_file_close(&self->fd)), 0);
    EXPECT_EQ(fcntl(self->number, F_GETFD), -1);
    EXPECT_AWAIT(belay_timeout(0, belay_file_close(&self->number)), -EBADF);

    BELAY_CHECK(belay_spawn(&self->group, block_pool, .gate = &self->gate));
    AWAIT_UNTIL(self->gate.arrivals);
    self->fd = self->number = open("/", O_RDONLY);
    EXPECT_AWAIT(belay_timeout(0, belay_file_close(&self->fd)), 0);
    EXPECT_EQ(self->fd, -1);
    EXPECT_EQ(fcntl(self->number, F_GETFD), 0);
    self->fd = INT_MAX;
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_file_close(&self->fd)), 0);

    self->gate.open = true;
    AWAIT_UNTIL(test_reports(BELAY_REPORT_ERROR));
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).status, -EBADF);
    EXPECT_EQ(fcntl(self->number, F_GETFD), -1);
    test_forget_reports();
    BELAY_END;
}

TEST_ON_WORKERS(a_cancelled_close_is_left_to_a_full_pool_which_reports_its_error)
{
    EXPECT_RUNS(one_thread(workers), close_late);
}

struct open_fifo {
    int fd;
};

BELAY_STATIC_TASK(open_fifo)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->fd, belay_file_open("fifo", O_RDONLY, 0));
    FAIL("it opened with no writer");
    BELAY_END;
}

static bool is_running_a_job(belay_runtime *runtime)
{
    pthread_mutex_lock(&runtime->blocking.lock);
    bool running = runtime->blocking.busy;
    pthread_mutex_unlock(&runtime->blocking.lock);
    return running;
}

TEST_ON_WORKERS(an_open_that_hangs_is_left_behind_and_its_descriptor_is_closed)
{
    int descriptors = count_descriptors();
    belay_runtime *runtime = start(listening(workers));
    belay_task *task;

    enter_directory();
    EXPECT_EQ(mkfifo("fifo", 0600), 0);
    EXPECT_EQ(belay_submit(runtime, &task, open_fifo), 0);
    BLOCK_UNTIL(is_running_a_job(runtime));
    belay_task_cancel(task);
    EXPECT_EQ(finish(task), -ECANCELED);
    EXPECT_EQ(close(open("fifo", O_WRONLY)), 0);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_EQ(count_descriptors(), descriptors);
    EXPECT_EQ(unlink("fifo"), 0);
    leave_directory();
}

struct hurry {
    int round, fd, status;
    char *buffer;
    struct stat info;
};

#define HURRY(status, op) BELAY_CATCH(status, belay_timeout(2 * a_moment_ns(), op))

BELAY_STATIC_TASK(hurry)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(2000); self->round++) {
        HURRY(self->fd, belay_file_open(".", O_RDONLY, 0));
        EXPECT(self->fd == -ETIMEDOUT || close(self->fd) == 0);

        HURRY(self->fd, belay_file_open("file", O_RDWR | O_CREAT | O_EXCL, 0600));
        if (self->fd == -ETIMEDOUT)
            continue;
        BELAY_CHECK(self->fd);

        self->buffer = calloc(1, 100000);
        HURRY(self->status, belay_file_write(self->fd, self->buffer, 100000, 0));
        EXPECT_EQ(fstat(self->fd, &self->info), 0);
        EXPECT_EQ(self->info.st_size, self->status == -ETIMEDOUT ? 0 : 100000);
        HURRY(self->status, belay_file_read(self->fd, self->buffer, 100000, 0));
        EXPECT(self->status == -ETIMEDOUT || self->status == self->info.st_size);
        free(self->buffer);

        HURRY(self->status, belay_file_close(&self->fd));
        EXPECT_EQ(self->status, 0);
        HURRY(self->status, belay_file_unlink("file"));
        EXPECT_EQ(unlink("file") == 0, self->status == -ETIMEDOUT);
    }
    BELAY_END;
}

TEST_ON_WORKERS(a_call_that_races_with_a_timeout_happens_whole_or_not_at_all)
{
    EXPECT_RUNS_IN_DIRECTORY(listening(workers), hurry);
}
