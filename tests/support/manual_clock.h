/*
 * A clock that moves only when a test moves it, under a runtime with real threads. Whatever the
 * scheduler does after some time, it then does after a count of steps, however slow the machine.
 * While the clock stands still nothing is aged, preempted, stolen or rescued.
 *
 * This replaces two functions of the C library, so only one file of a program may include it.
 */
#ifndef TESTS_SUPPORT_MANUAL_CLOCK_H
#define TESTS_SUPPORT_MANUAL_CLOCK_H

#include <errno.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "sched/runtime/standby.h"
#include "tests/support/tasks.h"

/* Relaxed throughout, so that reading the clock hides no race from ThreadSanitizer. */
static _Atomic int64_t test_clock_ns;      /* 0 while the clock is the real one */
static _Atomic int64_t test_clock_step_ns; /* what each reading adds */

/* Returns the time before the step. */
static inline int64_t test_advance(int64_t ns)
{
    return atomic_fetch_add_explicit(&test_clock_ns, ns, memory_order_relaxed);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int64_t now_ns = atomic_load_explicit(&test_clock_ns, memory_order_relaxed);
    int64_t step_ns = atomic_load_explicit(&test_clock_step_ns, memory_order_relaxed);

    if (!now_ns || (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE))
        return (int)syscall(SYS_clock_gettime, clock, time);
    if (step_ns)
        now_ns = test_advance(step_ns);
    *time = (struct timespec){now_ns / BELAY_SEC(1), now_ns % BELAY_SEC(1)};
    return 0;
}

/* The kernel would take a deadline for real time. Refused one, a driver uses a relative timeout. */
int timerfd_settime(int fd, int flags, const struct itimerspec *setting, struct itimerspec *old)
{
    (void)fd, (void)flags, (void)setting, (void)old;
    errno = ENOSYS;
    return -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Stops the clock, and returns settings under which nothing waits for it to move. */
static inline const belay_config *test_stop_clock(unsigned workers)
{
    static belay_config config = {
        .spin_ns = BELAY_OFF, .stall_ns = BELAY_OFF, .overdue_ns = BELAY_OFF};

    config.workers = workers;
    belay__standby_off = true;
    test_clock_ns = BELAY_SEC(1);
    return &config;
}

/*
 * Defines a test whose body is that of a task, pinned to worker 0 of `workers`, with the clock
 * stopped. `struct name` must come first. Afterwards the clock runs, so that the runtime can stop.
 */
#define TEST_ON_MANUAL_CLOCK(name, workers)                             \
    BELAY_DECLARE_STATIC(name);                                         \
    struct name##_root {                                                \
        belay_group group;                                              \
    };                                                                  \
    BELAY_STATIC_TASK(name##_root)                                      \
    {                                                                   \
        BELAY_BEGIN;                                                    \
        BELAY_DEFER(test_clock_step_ns = BELAY_US(1));                  \
        BELAY_CHECK(belay_spawn_on(&self->group, 0, name));             \
        BELAY_END;                                                      \
    }                                                                   \
    TEST(name)                                                          \
    {                                                                   \
        EXPECT_EQ(belay_run(test_stop_clock(workers), name##_root), 0); \
        test_clock_ns = 0; /* Check times the test */                   \
    }                                                                   \
    BELAY_STATIC_TASK(name)

/* More turns or awaits than a worker ever lets pass without maintenance. */
enum { TEST_MAINTAINED = 300 };

/* Yields until the worker has done its maintenance, and has measured turns of `turn_ns`. */
struct test_pace {
    int64_t turn_ns;
    int turns;
};

BELAY_STATIC_TASK(test_pace)
{
    BELAY_BEGIN;
    for (; self->turns < TEST_MAINTAINED; self->turns++) {
        test_advance(self->turn_ns);
        BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

#endif
