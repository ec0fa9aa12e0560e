/*
 * The memory of a burst goes back to the system, though a few survivors remain.
 */
#include <stdio.h>
#include <unistd.h>

#include "sched/base/atomics.h"
#include "tests/support/tasks.h"

enum { BURST_BYTES = 32 << 20, SURVIVORS = 100, SMALL = 200, LARGE = 40000 };

static size_t resident_before;
static void *things[BURST_BYTES / SMALL];

static size_t resident_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "re");
    size_t pages;

    EXPECT(file);
    EXPECT_EQ(fscanf(file, "%*u %zu", &pages), 1); /* NOLINT(cert-err34-c) */
    fclose(file);
    return pages * (size_t)getpagesize();
}

static void before_burst(void)
{
#if defined(BELAY__ASAN) || defined(BELAY__TSAN)
    test_skip("a sanitizer keeps memory of its own");
#endif
    memset(things, 0, sizeof things);
    resident_before = resident_bytes();
}

static void at_peak(void)
{
    EXPECT_GT(resident_bytes(), resident_before + BURST_BYTES * 3 / 4);
}

static bool has_gone_back(void)
{
    return resident_bytes() < resident_before + BURST_BYTES / 4;
}

static bool survives(size_t index, size_t count)
{
    return index % (count / SURVIVORS) == 0;
}

static atomic_size_t waiting;

/* Defines a task function that waits for an event, with a frame of this size and alignment. */
#define WAITER(name, bytes, alignment)               \
    struct name {                                    \
        belay_event *event;                          \
        _Alignas(alignment) char data[bytes];        \
    };                                               \
    BELAY_STATIC_TASK(name)                          \
    {                                                \
        BELAY_BEGIN;                                 \
        EXPECT_EQ((uintptr_t)self % (alignment), 0); \
        waiting++;                                   \
        BELAY_AWAIT(belay_event_wait(self->event));  \
        BELAY_END;                                   \
    }

WAITER(small, SMALL, 8)
WAITER(large, LARGE, 8)
WAITER(aligned, 3000, 256)

struct frames {
    const belay_task_type *type;
    bool busy;
    belay_event soon;
    belay_event late;
    belay_event *chosen;
    belay_group group;
};

BELAY_STATIC_TASK(frames)
{
    BELAY_BEGIN;
    before_burst();
    waiting = 0;
    for (size_t i = 0, count = BURST_BYTES / self->type->size; i < count; i++) {
        self->chosen = survives(i, count) ? &self->late : &self->soon;
        BELAY_CHECK(belay_spawn_type(&self->group, self->type, &self->chosen, sizeof(void *)));
    }
    AWAIT_UNTIL(waiting == BURST_BYTES / self->type->size);
    at_peak();
    belay_event_set(&self->soon);
    while (!has_gone_back())
        BELAY_AWAIT(belay_sleep(self->busy ? 0 : BELAY_MS(50)));
    belay_event_set(&self->late);
    BELAY_END;
}

TEST(small_frames_go_back)
{
    EXPECT_EQ(belay_run(test_config(2), frames, .type = BELAY_TASK_TYPE(small)), 0);
}

TEST(large_frames_go_back_from_a_busy_worker)
{
    EXPECT_EQ(belay_run(test_config(1), frames, .type = BELAY_TASK_TYPE(large), .busy = true), 0);
}

TEST(aligned_frames_go_back)
{
    EXPECT_EQ(belay_run(test_config(2), frames, .type = BELAY_TASK_TYPE(aligned)), 0);
}

/* The workers have nothing more to do, so they must wake for this by themselves. */
TEST(frames_and_handles_from_a_plain_thread_go_back)
{
    enum { COUNT = BURST_BYTES / 800 };
    static belay_event soon, late;
    belay_runtime *runtime;

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(2)), 0);
    before_burst();
    for (size_t i = 0; i < COUNT; i++) {
        belay_task *task;

        EXPECT_EQ(belay_submit(runtime, &task, small, .event = survives(i, COUNT) ? &late : &soon),
                  0);
        belay_task_release(task);
    }
    BLOCK_UNTIL(waiting == COUNT);
    at_peak();
    belay_event_set(&soon);
    while (!has_gone_back())
        test_nap(BELAY_MS(20));
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

TEST(scope_handles_go_back_with_no_runtime)
{
    enum { COUNT = BURST_BYTES / 350 };

    before_burst();
    for (size_t i = 0; i < COUNT; i++)
        things[i] = belay_scope_detached();
    at_peak();
    for (size_t i = 0; i < COUNT; i++) {
        size_t scattered = i * 7919 % COUNT;

        if (!survives(scattered, COUNT))
            belay_scope_release(things[scattered]);
    }
    EXPECT(has_gone_back());
}

static void fill_and_drain(size_t capacity)
{
    belay_channel *channel = belay_channel_new(SMALL, capacity);
    char item[SMALL] = {0};

    before_burst();
    for (size_t i = 0; i < BURST_BYTES / SMALL; i++)
        EXPECT_EQ(belay_channel_try_send(channel, &item), 0);
    EXPECT_EQ(belay_channel_try_send(channel, &item), capacity == BELAY_UNBOUNDED ? 0 : -EAGAIN);
    at_peak();
    while (belay_channel_length(channel) > 1)
        EXPECT_EQ(belay_channel_try_receive(channel, &item), 1);
    EXPECT(has_gone_back());
    belay_channel_release(channel);
}

TEST(the_buffers_of_channels_go_back)
{
    fill_and_drain(BELAY_UNBOUNDED);
    fill_and_drain(BURST_BYTES / SMALL);
}
