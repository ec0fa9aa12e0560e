/*
 * What the tests of handles, jobs, attempts and their I/O share.
 */
#ifndef TESTS_SCHED_COMPOSE_COMMON_H
#define TESTS_SCHED_COMPOSE_COMMON_H

#include "tests/support/sockets.h"
#include "tests/support/tasks.h"

#include <dirent.h>
#include <stdio.h>

static inline belay_config listening(int workers)
{
    return (belay_config){.workers = workers, .stall_ns = BELAY_OFF, .on_error = test_hook};
}

static inline belay_runtime *start(belay_config config)
{
    belay_runtime *runtime;

    EXPECT_EQ(belay_runtime_start(&runtime, &config), 0);
    return runtime;
}

/* `EXPECT_RUNS(config, task, ...)`: it gives 0, reports nothing and leaves no descriptor open. */
#define EXPECT_RUNS(config, ...)                             \
    do {                                                     \
        belay_config test__config = config;                  \
        int test__descriptors = count_descriptors();         \
        EXPECT_EQ(belay_run(&test__config, __VA_ARGS__), 0); \
        EXPECT_STR_EQ(test_complaints(), "");                \
        EXPECT_EQ(count_descriptors(), test__descriptors);   \
    } while (0)

/* Waits for a task from a plain thread, and gives up its handle. */
static inline int finish(belay_task *task)
{
    int status;

    EXPECT_EQ(belay_task_wait_blocking(task, BELAY_FOREVER, &status), 0);
    belay_task_release(task);
    return status;
}

/* A random duration around that of a hand-off between threads. */
static inline int64_t a_moment_ns(void)
{
    return (int64_t)test_random_below(BELAY_US(60));
}

/* A place where a blocking job stays until the test lets it go. Zero is shut. */
struct gate {
    atomic_int arrivals;
    atomic_bool open;
};

static inline int pass_gate(void *context)
{
    struct gate *gate = context;

    gate->arrivals++;
    BLOCK_UNTIL(gate->open);
    return 0;
}

static inline int count_pool_threads(void)
{
    DIR *threads = opendir("/proc/self/task");
    int count = 0;

    EXPECT(threads);
    for (struct dirent *thread; (thread = readdir(threads));) {
        char path[300], name[32] = "";

        snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread->d_name);
        FILE *file = fopen(path, "r");
        if (file) {
            count += fgets(name, sizeof name, file) && strcmp(name, "belay-blocking\n") == 0;
            fclose(file);
        }
    }
    closedir(threads);
    return count;
}

#endif
