/* Waiting on a descriptor that something else owns. */
#include "tests/compose/common.h"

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

TEST_ON_WORKERS(several_tasks_wait_on_one_descriptor_for_different_events)
{
    belay_runtime *runtime = start(listening(workers));
    char data[4096] = "";
    int ends[2];

    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    while (write(ends[0], data, sizeof data) > 0)
        ;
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
    close(ends[0]);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

TEST_ON_WORKERS(the_owner_may_close_and_reuse_a_number_as_soon_as_the_await_ends)
{
    int descriptors = count_descriptors();
    belay_runtime *runtime = start(listening(workers));

    for (int round = 0; round < test_rounds(4000); round++) {
        bool writes = round % 3 != 0, cancels = round % 3 != 1;
        struct pollfd peer = {0};
        belay_task *task;
        int ends[2];

        EXPECT_EQ(pipe(ends), 0);
        EXPECT_EQ(belay_submit(runtime, &task, await_fd, .fd = ends[0], .events = POLLIN), 0);
        test_compute(a_moment_ns());
        if (writes)
            send_text(ends[1], "x");
        if (cancels)
            belay_task_cancel(task);
        int status = finish(task);
        EXPECT((writes && status == POLLIN) || (cancels && status == -ECANCELED));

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
