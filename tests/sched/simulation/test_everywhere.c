/*
 * belay_cancel_everywhere() passes a sound task, and finds each kind of planted leak.
 */
#include <belay/test.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/tasks.h"

enum leak { NO_LEAK, DESCRIPTOR, LOCK, TASK, BUSY_TASK, TIMER, OWN_STATE, ONLY_IN_A_DROP };

static belay_mutex mutex;
static belay_scope *leaked_scope;
static int in_use;     /* the program's own resource */
static int leaky_line; /* of the await that the leak is planted around */
static int cancels;

struct background {
    bool busy;
};

BELAY_STATIC_TASK(background)
{
    BELAY_BEGIN;
    for (;;)
        BELAY_AWAIT(belay_sleep(self->busy ? 0 : BELAY_MS(10)));
    BELAY_END;
}

struct subject {
    enum leak leak;
    int fd;
    belay_scope *scope;
};

static int acquire(struct subject *self)
{
    self->fd = open("/dev/null", O_RDONLY);
    self->scope = belay_scope_detached();
    in_use++;
    belay_scope_set_deadline(self->scope, belay_now() + BELAY_SEC(3600));
    EXPECT_GE(belay_mutex_try_lock(&mutex), 0);
    return belay_scope_spawn(self->scope, background, .busy = self->leak == BUSY_TASK);
}

static void release(struct subject *self)
{
    enum leak leak = self->leak;

    if (leak == ONLY_IN_A_DROP)
        leak = belay_is_dropping() ? OWN_STATE : NO_LEAK;
    if (belay_outcome() == 0)
        leak = NO_LEAK;
    if (leak != DESCRIPTOR)
        close(self->fd);
    if (leak != LOCK)
        belay_mutex_unlock(&mutex);
    if (leak != TASK && leak != BUSY_TASK)
        belay_scope_cancel(self->scope);
    if (leak == TIMER)
        leaked_scope = self->scope;
    else
        belay_scope_release(self->scope);
    in_use -= leak != OWN_STATE;
}

BELAY_STATIC_TASK(subject)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_yield());
    BELAY_CHECK(acquire(self));
    BELAY_DEFER(release(self));
    leaky_line = __LINE__ + 1;
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    BELAY_END;
}

static bool nothing_is_in_use(void *context, int status)
{
    (void)context;
    cancels += status == BELAY_CANCELLED;
    belay_scope_release(leaked_scope);
    return in_use == 0;
}

static int explore(enum leak leak)
{
    belay_simulation simulation = {.on_error = test_hook, .check = nothing_is_in_use};

    return belay_cancel_everywhere(&simulation, subject, .leak = leak);
}

static void expect_caught(enum leak leak, const char *words)
{
    EXPECT_EQ(explore(leak), -EPROTO);
    EXPECT_CONTAINS(test_complaints(), words);
    EXPECT_CONTAINS(test_complaints(), "belay_sleep(BELAY_MS(1))");
    EXPECT_EQ(test_last_report(BELAY_REPORT_ERROR).line, leaky_line);
}

TEST(a_sound_task_is_cancelled_and_dropped_at_both_ends_of_each_wait)
{
    EXPECT_GT(explore(NO_LEAK), 8);
    EXPECT_GE(cancels, 8);
    EXPECT_STR_EQ(test_complaints(), "");
}

TEST(a_descriptor_that_is_left_open_is_caught)
{
    expect_caught(DESCRIPTOR, "descriptors were left open: 1");
}

TEST(a_lock_that_is_left_held_is_caught)
{
    expect_caught(LOCK, "was left held");
}

TEST(a_task_that_is_left_running_is_caught)
{
    expect_caught(TASK, "the task background was left running");
}

TEST(a_task_that_is_left_in_a_busy_loop_is_caught)
{
    expect_caught(BUSY_TASK, "the task background was left running");
}

TEST(a_timer_that_is_left_armed_is_caught)
{
    expect_caught(TIMER, "timer");
}

TEST(the_programs_own_check_is_heeded)
{
    expect_caught(OWN_STATE, "after a cancel");
}

TEST(a_leak_that_only_a_drop_causes_is_caught)
{
    expect_caught(ONLY_IN_A_DROP, "after a drop");
}
