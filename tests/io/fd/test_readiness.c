/* Waiting on a descriptor that something else owns. */
#include "tests/sched/compose/common.h"

#include <sys/resource.h>

/* No descriptor can be made until the next call. Those that are open stay usable. */
static void set_descriptors_exhausted(bool exhausted)
{
    struct rlimit limit;

    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = exhausted ? 3 : limit.rlim_max;
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    if (exhausted)
        EXPECT_EQ(dup(STDERR_FILENO), -1);
}

struct await_fd {
    int fd, events;
};

BELAY_STATIC_TASK(await_fd)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->events, belay_wait_fd(self->fd, self->events));
    BELAY_RETURN(self->events);
    BELAY_END;
}

struct look {
    int ends[2];
};

BELAY_STATIC_TASK(look)
{
    BELAY_BEGIN;
    EXPECT_EQ(pipe(self->ends), 0);
    EXPECT_AWAIT(belay_wait_fd(self->ends[1], POLLIN | POLLOUT), POLLOUT);
    EXPECT_AWAIT(belay_timeout(0, belay_wait_fd(self->ends[1], POLLOUT)), -ETIMEDOUT);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_wait_fd(self->ends[0], POLLIN)), -ETIMEDOUT);
    send_text(self->ends[1], "x");
    EXPECT_AWAIT(belay_wait_fd(self->ends[0], POLLIN), POLLIN);
    EXPECT_AWAIT(belay_wait_fd(self->ends[0], POLLIN), POLLIN);
    EXPECT_EQ(read(self->ends[0], (char[2]){0}, 2), 1);
    EXPECT_EQ(fcntl(self->ends[0], F_GETFL) & O_NONBLOCK, 0);
    EXPECT_AWAIT(belay_wait_fd(self->ends[0], 1 << 30), -EINVAL);
    EXPECT_AWAIT(belay_wait_fd(-1, POLLIN), -EBADF);
    EXPECT_AWAIT(belay_wait_fd(INT32_MAX, POLLIN), -EBADF);
    close(self->ends[1]);
    EXPECT_AWAIT(belay_wait_fd(self->ends[0], POLLIN), POLLHUP);
    close(self->ends[0]);

    self->ends[0] = open("/proc/self/exe", O_RDONLY);
    EXPECT_AWAIT(belay_wait_fd(self->ends[0], POLLIN), POLLIN);
    close(self->ends[0]);
    BELAY_END;
}

TEST_ON_WORKERS(it_answers_as_poll_does_and_changes_nothing)
{
    EXPECT_RUNS(listening(workers), look);
}

static belay_task *begin_waiting(belay_runtime *runtime, int fd, int events)
{
    belay_task *task;

    EXPECT_EQ(belay_submit(runtime, &task, await_fd, .fd = fd, .events = events), 0);
    EXPECT_EQ(belay_task_wait_blocking(task, BELAY_MS(2), NULL), -ETIMEDOUT);
    return task;
}

static void wait_for_different_events(int workers, bool exhausted)
{
    belay_runtime *runtime = start(listening(workers));
    char data[4096] = "";
    int ends[2];

    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    while (write(ends[0], data, sizeof data) > 0)
        ;
    set_descriptors_exhausted(exhausted);
    belay_task *reader = begin_waiting(runtime, ends[0], POLLIN);
    belay_task *either = begin_waiting(runtime, ends[0], POLLIN | POLLOUT);
    belay_task *writer = begin_waiting(runtime, ends[0], POLLOUT);
    belay_task *mourner = begin_waiting(runtime, ends[0], 0);

    send_text(ends[1], "x");
    EXPECT_EQ(finish(reader), POLLIN);
    EXPECT_EQ(finish(either), POLLIN);
    EXPECT_EQ(belay_task_wait_blocking(writer, BELAY_MS(2), NULL), -ETIMEDOUT);
    while (read(ends[1], data, sizeof data) > 0)
        ;
    EXPECT_EQ(finish(writer), POLLOUT);
    close(ends[1]);
    EXPECT_EQ(finish(mourner), POLLHUP);
    set_descriptors_exhausted(false);
    close(ends[0]);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

TEST_ON_WORKERS(several_tasks_wait_on_one_descriptor_for_different_events)
{
    wait_for_different_events(workers, false);
}

TEST_ON_WORKERS(several_tasks_wait_with_no_descriptors_left)
{
    wait_for_different_events(workers, true);
}

TEST_ON_WORKERS(waiters_with_no_descriptors_left_may_leave_in_any_order)
{
    enum { WAITERS = 4 };
    belay_runtime *runtime = start(listening(workers));
    belay_task *tasks[WAITERS];
    int ends[2];

    EXPECT_EQ(pipe(ends), 0);
    set_descriptors_exhausted(true);
    for (unsigned leavers = 0; leavers < 1U << WAITERS; leavers++) {
        for (int i = 0; i < WAITERS; i++)
            tasks[i] = begin_waiting(runtime, ends[0], POLLIN);
        for (int i = 0; i < WAITERS; i++) {
            if (leavers >> i & 1) {
                belay_task_cancel(tasks[i]);
                EXPECT_EQ(finish(tasks[i]), -ECANCELED);
            }
        }
        send_text(ends[1], "x");
        for (int i = 0; i < WAITERS; i++) {
            if (!(leavers >> i & 1))
                EXPECT_EQ(finish(tasks[i]), POLLIN);
        }
        EXPECT_EQ(read(ends[0], (char[2]){0}, 2), 1);
    }
    set_descriptors_exhausted(false);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

struct read_byte {
    belay_stream *stream;
    char byte;
};

BELAY_STATIC_TASK(read_byte)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_read(self->stream, &self->byte, 1), 1);
    BELAY_END;
}

struct await_a_watch {
    int unused;
};

BELAY_STATIC_TASK(await_a_watch)
{
    BELAY_BEGIN;
    AWAIT_UNTIL(belay__driver_here()->type->in_flight(belay__driver_here()));
    BELAY_END;
}

TEST(a_waiter_that_leaves_does_not_deafen_the_stream_that_took_over_its_number)
{
    belay_runtime *runtime = start(listening(1));
    belay_task *reader;
    int ends[2];

    EXPECT_EQ(pipe(ends), 0);
    set_descriptors_exhausted(true);
    belay_task *waiter = begin_waiting(runtime, ends[0], POLLPRI);
    EXPECT_EQ(belay_submit(runtime, &reader, await_a_watch), 0);
    EXPECT_EQ(finish(reader), 0);
    set_descriptors_exhausted(false);
    close(ends[0]);

    struct link link = link_over_pipe();
    EXPECT_EQ(belay_stream_fd(link.stream), ends[0]);
    EXPECT_EQ(belay_submit(runtime, &reader, read_byte, .stream = link.stream), 0);
    BLOCK_UNTIL(count_waiting(link.stream, BELAY__READERS));
    belay_task_cancel(waiter);
    EXPECT_EQ(finish(waiter), -ECANCELED);
    send_text(link.peer, "x");
    EXPECT_EQ(finish(reader), 0);
    link_close(&link);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

static void close_and_reuse(int workers, bool exhausted)
{
    int descriptors = count_descriptors();
    belay_runtime *runtime = start(listening(workers));

    for (int round = 0; round < test_rounds(4000); round++) {
        bool writes = round % 3 != 0, cancels = round % 3 != 1;
        struct pollfd peer = {0};
        belay_task *task;
        int ends[2];

        EXPECT_EQ(pipe(ends), 0);
        set_descriptors_exhausted(exhausted);
        EXPECT_EQ(belay_submit(runtime, &task, await_fd, .fd = ends[0], .events = POLLIN), 0);
        test_compute(a_moment_ns());
        if (writes)
            send_text(ends[1], "x");
        if (cancels)
            belay_task_cancel(task);
        int status = finish(task);
        EXPECT((writes && status == POLLIN) || (cancels && status == -ECANCELED));
        set_descriptors_exhausted(false);

        /* The other end sees the close with no further traffic. */
        close(ends[0]);
        peer.fd = ends[1];
        if (round % 4 == 0)
            EXPECT_EQ(poll(&peer, 1, -1), 1);
        close(ends[1]);
    }
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_EQ(count_descriptors(), descriptors);
}

TEST_ON_WORKERS(the_owner_may_close_and_reuse_a_number_as_soon_as_the_await_ends)
{
    close_and_reuse(workers, false);
}

TEST_ON_WORKERS(it_may_do_so_with_no_descriptors_left_too)
{
    close_and_reuse(workers, true);
}
