#include <signal.h>
#include <unistd.h>

#include "tests/sched/diagnostics/common.h"
#include "tests/support/sockets.h"

static atomic_int await_line;
static atomic_bool spinning, enough;
static belay_event release;

static bool has_heard(const char *part)
{
    return strstr(test_transcript(), part) != NULL;
}

static void expect_stall_at(const char *task, const char *message)
{
    char start[512];

    snprintf(start, sizeof start, "task %s at %s:%d: %s", task, __FILE__, await_line, message);
    EXPECT_CONTAINS(test_transcript(), start);
}

struct spin {
    belay_stream *stream;
    char byte;
};

BELAY_STATIC_TASK(spin)
{
    BELAY_BEGIN;
    await_line = NEXT_LINE;
    BELAY_AWAIT(belay_read(self->stream, &self->byte, 1));
    spinning = true;
    while (!enough)
        test_compute(BELAY_US(10));
    BELAY_END;
}

struct spinner {
    belay_stream *stream;
};

BELAY_STATIC_TASK(spinner)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(spin, .stream = self->stream));
    BELAY_END;
}

struct a_spinning_task_is_named_while_it_spins {
    struct link link;
    belay_group group;
};

static void *end_the_spin(void *runtime)
{
    BLOCK_UNTIL(spinning && has_heard("task spin "));
    expect_stall_at("spin", "worker ");
    EXPECT_GE(totals(runtime).stalls, 1);
    json_t *fold =
        find(at(dump_json(belay_dump_tasks, runtime), "folds"), "facts.0.name", "spinner");
    EXPECT_STR_EQ(text_at(fold, "facts.0.state"), "running");
    EXPECT_EQ(number_at(fold, "facts.1.line"), await_line);
    enough = true;
    return NULL;
}

static pthread_t ender;

/* With the default settings, under belay_run(), and even with no other worker. */
TEST_TASK(a_spinning_task_is_named_while_it_spins)
{
    BELAY_BEGIN;
    self->link = link_over_tcp();
    BELAY_DEFER(link_close(&self->link));
    BELAY_CHECK(belay_spawn(&self->group, spinner, .stream = self->link.stream));
    ender = test_start_thread(end_the_spin, belay_runtime_current());
    AWAIT_UNTIL(await_line);
    send_text(self->link.peer, "x");
    BELAY_AWAIT(belay_join(&self->group));
    test_join_thread(ender);
    BELAY_END;
}

struct hog {
    int64_t ns;
};

BELAY_STATIC_TASK(hog)
{
    BELAY_BEGIN;
    await_line = NEXT_LINE;
    BELAY_AWAIT(belay_sleep(self->ns));
    spinning = true;
    BLOCK_UNTIL(enough);
    BELAY_END;
}

static int count_heard(const char *part)
{
    int count = 0;

    for (const char *at = test_transcript(); (at = strstr(at, part)); at++)
        count++;
    return count;
}

TEST(a_stall_after_a_rest_is_reported_once)
{
    belay_runtime *runtime = start((belay_config){.workers = 1, .stall_ns = BELAY_MS(2)});

    EXPECT_EQ(belay_runtime_spawn(runtime, hog, .ns = BELAY_MS(100)), 0);
    BLOCK_UNTIL(spinning);
    int before = count_heard("task hog"); /* a busy machine may have stalled its first turn */
    BLOCK_UNTIL(has_heard("task hog at"));
    test_nap(BELAY_MS(50));
    expect_stall_at("hog", "worker 0 has gone ");
    EXPECT_LE(count_heard("task hog"), before + 1);
    enough = true;
    stop(runtime);
}

TEST(nothing_is_reported_with_the_settings_off)
{
    belay_runtime *runtime =
        start((belay_config){.workers = 1, .stall_ns = BELAY_OFF, .overdue_ns = BELAY_MS(1)});

    EXPECT_EQ(belay_runtime_spawn(runtime, hog), 0);
    BLOCK_UNTIL(spinning);
    test_nap(BELAY_MS(200));
    EXPECT_STR_EQ(test_transcript(), "");
    enough = true;
    stop(runtime);
}

struct laggard {
    char unused;
};

BELAY_STATIC_TASK(laggard)
{
    BELAY_BEGIN;
    await_line = NEXT_LINE;
    BELAY_AWAIT(belay_shield(belay_event_wait(&release)));
    BELAY_END;
}

static _Atomic(belay_group *) latest_laggards;

struct laggards {
    belay_scope *handle;
    belay_group group;
    int status;
};

BELAY_STATIC_TASK(laggards)
{
    BELAY_BEGIN;
    for (int i = 0; i < 3; i++)
        BELAY_CHECK(belay_spawn(&self->group, laggard));
    latest_laggards = &self->group;
    BELAY_CATCH(self->status, belay_within(self->handle, belay_join(&self->group)));
    BELAY_END;
}

static void cancel_laggards(belay_runtime *runtime, int tasks, int code, bool by_handle)
{
    belay_scope *handle = belay_scope_detached();
    char words[64];

    EXPECT_EQ(belay_runtime_spawn(runtime, laggards, .handle = handle), 0);
    settle(runtime, tasks);
    test_nap(BELAY_MS(30)); /* for the watchdog to come to rest */
    if (by_handle)
        belay_scope_cancel_with(handle, .code = code);
    else
        EXPECT_EQ(belay_group_cancel_with(latest_laggards, .code = code), 0);
    belay_scope_release(handle);
    snprintf(words, sizeof words, "by caller (code %d), and still held up by ", code);
    BLOCK_UNTIL(has_heard(words));
}

TEST_ON_WORKERS(each_overdue_cancel_is_reported_once_with_who_holds_it_up)
{
    belay_runtime *runtime = start(
        (belay_config){.workers = workers, .stall_ns = BELAY_OFF, .overdue_ns = BELAY_MS(10)});

    cancel_laggards(runtime, 4, 1, false);
    /* Until the joiner has had a turn to pass this one on, it is the joiner who holds it up. */
    cancel_laggards(runtime, 8, 2, true);
    expect_stall_at("laggard", "cancelled ");
    EXPECT_EQ(count_heard("(code 1), and still held up by 3 x task laggard, waiting, shield"), 1);
    EXPECT_EQ(test_reports(BELAY_REPORT_STALL), count_heard("still held up"));
    belay_event_set(&release);
    stop(runtime);
}

static pthread_t watchdog_thread;
static atomic_bool frozen;

static void freeze(int signal)
{
    (void)signal;
    frozen = true;
    while (frozen)
        sleep(0);
}

struct cancel_beside_a_frozen_watchdog {
    belay_group group;
};

BELAY_STATIC_TASK(cancel_beside_a_frozen_watchdog)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, laggard));
    BELAY_AWAIT(belay_yield());
    test_nap(BELAY_MS(5)); /* for the watchdog to start counting windows */
    pthread_kill(watchdog_thread, SIGUSR1);
    BLOCK_UNTIL(frozen);
    test_nap(BELAY_MS(100));
    belay_group_cancel(&self->group);
    frozen = false;
    AWAIT_UNTIL(has_heard("still held up by task laggard"));
    belay_event_set(&release);
    BELAY_END;
}

TEST(so_is_one_that_comes_while_the_watchdog_has_no_cpu)
{
    watchdog_thread = pthread_self();
    signal(SIGUSR1, freeze);
    EXPECT_EQ(
        belay_run(BELAY_CONFIG(.workers = 1, .overdue_ns = BELAY_MS(10), .on_error = test_hook),
                  cancel_beside_a_frozen_watchdog),
        0);
}

static void *release_when_reported(void *unused)
{
    BLOCK_UNTIL(has_heard("by shutdown, and still held up by task laggard, waiting"));
    belay_event_set(&release);
    return unused;
}

struct leave_a_laggard {
    char unused;
};

BELAY_STATIC_TASK(leave_a_laggard)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_runtime_spawn(belay_runtime_current(), laggard));
    AWAIT_UNTIL(strstr(dump(belay_dump_tasks, belay_runtime_current(), BELAY_TEXT), "wait event"));
    BELAY_END;
}

TEST(so_is_a_shutdown_that_does_not_end)
{
    belay_config config = {.workers = 2, .overdue_ns = BELAY_MS(10), .on_error = test_hook};
    pthread_t thread = test_start_thread(release_when_reported, NULL);

    EXPECT_EQ(belay_run(&config, leave_a_laggard), 0);
    test_join_thread(thread);
}
