/*
 * The system call that wakes a worker. This replaces eventfd_write(), to watch it.
 */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "sched/ready/unpark.h"
#include "tests/support/tasks.h"

static belay_runtime *runtime;
static _Thread_local void (*after_write)(int fd);
static atomic_int writes;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int eventfd_write(int fd, eventfd_t value)
{
    int result = write(fd, &value, sizeof value) < 0 ? -1 : 0;

    if (after_write) {
        writes++;
        after_write(fd);
    }
    return result;
}

/* A worker that has not blocked yet needs no system call. */
static void unpark_until_written(void (*check)(int fd))
{
    for (after_write = check; !writes; test_nap(BELAY_US(100)))
        belay__lock_and_unpark(runtime->workers[0]);
    after_write = NULL;
}

static void await_next_sleep(int fd)
{
    (void)fd;
    BLOCK_UNTIL(belay__worker_sleeps(runtime->workers[0]));
}

TEST(a_worker_goes_on_while_its_waker_is_held_up_in_the_kernel)
{
    EXPECT_EQ(belay_runtime_start(&runtime, test_config(1)), 0);
    unpark_until_written(await_next_sleep);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

static void *stop_once_written(void *unused)
{
    BLOCK_UNTIL(writes);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    return unused;
}

static void outstay_worker(int fd)
{
    BLOCK_UNTIL(runtime->workers[0]->mode == BELAY__GONE);
    test_nap(BELAY_MS(20));
    EXPECT_GE(fcntl(fd, F_GETFD), 0);
}

TEST(a_stop_keeps_the_driver_until_its_waker_has_finished)
{
    EXPECT_EQ(belay_runtime_start(&runtime, test_config(1)), 0);
    pthread_t stopper = test_start_thread(stop_once_written, NULL);

    unpark_until_written(outstay_worker);
    test_join_thread(stopper);
}
