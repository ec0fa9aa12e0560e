#include <belay/test.h>

#include "tests/sched/diagnostics/common.h"
#include "tests/sched/diagnostics/reader.h"

static belay_mutex taken, wanted;
static belay_event release;
static atomic_int sleep_line, lock_line, shield_line, cleanup_line;

struct napper {
    char unused;
};

BELAY_STATIC_TASK(napper)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_mutex_lock(&taken));
    BELAY_DEFER(belay_mutex_unlock(&taken));
    sleep_line = NEXT_LINE;
    BELAY_AWAIT(belay_sleep(TEST_HOUR));
    BELAY_END;
}

struct locker {
    char unused;
};

BELAY_STATIC_TASK(locker)
{
    BELAY_BEGIN;
    lock_line = NEXT_LINE;
    BELAY_AWAIT(belay_mutex_lock(&wanted));
    BELAY_END;
}

struct shielded {
    char unused;
};

BELAY_STATIC_TASK(shielded)
{
    BELAY_BEGIN;
    shield_line = NEXT_LINE;
    BELAY_AWAIT(belay_shield(belay_event_wait(&release)));
    BELAY_AWAIT(belay_yield());
    BELAY_END;
}

struct tree {
    belay_group group;
};

BELAY_STATIC_TASK(tree)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_mutex_lock(&wanted));
    BELAY_DEFER(belay_mutex_unlock(&wanted));
    BELAY_CHECK(belay_spawn(&self->group, napper));
    BELAY_CHECK(belay_spawn(&self->group, reader));
    BELAY_CHECK(belay_spawn(&self->group, locker));
    BELAY_CHECK(belay_spawn(&self->group, shielded));
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_END;
}

struct under {
    belay_scope *handle;
    const belay_task_type *task;
    int status;
};

BELAY_STATIC_TASK(under)
{
    BELAY_BEGIN;
    BELAY_CATCH(self->status, belay_within(self->handle, belay_call_type(self->task, NULL, 0)));
    BELAY_END;
}

/* Starts a task, waits for `tasks` in all to stand still, and cancels them from this thread. */
static belay_runtime *cancel_settled(int workers, const belay_task_type *task, int tasks)
{
    belay_runtime *runtime = start((belay_config){.workers = workers, .trace = true});
    belay_scope *handle = belay_scope_detached();

    EXPECT_EQ(belay_runtime_spawn(runtime, under, .handle = handle, .task = task), 0);
    settle(runtime, tasks);
    belay_scope_cancel_with(handle, .code = 42);
    belay_scope_release(handle);
    return runtime;
}

static json_t *expect_hit(json_t *cancel, const char *task, int line, size_t held)
{
    json_t *hit = find(at(cancel, "tasks"), "task", task);

    EXPECT_EQ(number_at(hit, "count"), 1);
    EXPECT_EQ(number_at(hit, "at.line"), line);
    EXPECT_CONTAINS(text_at(hit, "at.file"), "tests/sched/diagnostics/");
    EXPECT_EQ(json_array_size(at(hit, "held")), held);
    EXPECT_GT(number_at(hit, "delivery_ns"), 0);
    EXPECT_GE(number_at(hit, "exit_ns"), number_at(hit, "delivery_ns"));
    return hit;
}

TEST_ON_WORKERS(the_report_says_what_a_cancel_hit_and_who_is_still_waited_for)
{
    belay_runtime *runtime = cancel_settled(workers, BELAY_TASK_TYPE(tree), 5);

    settle(runtime, 2);
    json_t *report = dump_json(belay_dump_cancels, runtime);
    json_t *cancel = at(report, "cancels.0");
    EXPECT_EQ(json_array_size(at(report, "cancels")), 1);
    EXPECT_EQ(json_array_size(at(report, "awaits")), 3);
    EXPECT_EQ(number_at(cancel, "count"), 3);
    EXPECT_STR_EQ(text_at(cancel, "cancel.cause"), "caller");
    EXPECT_EQ(number_at(cancel, "cancel.code"), 42);

    json_t *hit = expect_hit(cancel, "napper", sleep_line, 2);
    EXPECT_STR_EQ(text_at(hit, "held.0.name"), "mutex");
    EXPECT_STR_EQ(text_at(hit, "held.1.text"), "belay_mutex_unlock(&taken)");
    hit = expect_hit(cancel, "reader", read_line, 1);
    EXPECT_STR_EQ(text_at(hit, "held.0.text"), "link_close(&self->link)");
    hit = expect_hit(cancel, "locker", lock_line, 0);
    EXPECT_STR_EQ(text_at(hit, "at.text"), "belay_mutex_lock(&wanted)");

    EXPECT_EQ(json_array_size(at(report, "unanswered")), 1);
    EXPECT_EQ(number_at(report, "unanswered.0.cancel.code"), 42);
    EXPECT_EQ(number_at(report, "unanswered.0.facts.1.line"), shield_line);
    EXPECT_STR_EQ(text_at(report, "unanswered.0.facts.2.kind"), "shield");
    EXPECT_CONTAINS(dump(belay_dump_cancels, runtime, BELAY_TEXT),
                    "by caller (code 42), held up by\n    task shielded, waiting\n");

    belay_event_set(&release);
    settle(runtime, 0);
    report = dump_json(belay_dump_cancels, runtime);
    EXPECT_EQ(json_array_size(at(report, "unanswered")), 0);
    EXPECT_EQ(number_at(report, "cancels.0.count"), 5);
    expect_hit(at(report, "cancels.0"), "shielded", shield_line, 0);
    stop(runtime);
}

enum { CROWD = 10000 };

struct member {
    bool straggles;
};

BELAY_STATIC_TASK(member)
{
    BELAY_BEGIN;
    sleep_line = NEXT_LINE;
    BELAY_AWAIT(belay_sleep(TEST_HOUR));
    BELAY_FINALLY;
    if (self->straggles) {
        BELAY_AWAIT(belay_shield(belay_yield()));
        cleanup_line = NEXT_LINE;
        BELAY_AWAIT(belay_shield(belay_event_wait(&release)));
        BELAY_AWAIT(belay_shield(belay_yield()));
    }
    BELAY_END;
}

struct crowd {
    belay_group group;
};

BELAY_STATIC_TASK(crowd)
{
    BELAY_BEGIN;
    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(belay_spawn(&self->group, member, .straggles = i == CROWD / 3));
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_END;
}

/* Keeps the straggler back for as long again as all before has taken, however slow the machine. */
static void release_late(belay_runtime *runtime, int64_t began_ns)
{
    test_nap(belay_now() - began_ns);
    belay_event_set(&release);
    settle(runtime, 0);
}

TEST(a_straggler_among_ten_thousand_is_named_by_its_line)
{
    belay_runtime *runtime = cancel_settled(2, BELAY_TASK_TYPE(crowd), CROWD + 1);
    int64_t began_ns = belay_now();
    char line[64];

    settle(runtime, 2);
    EXPECT_EQ(number_at(dump_json(belay_dump_cancels, runtime), "unanswered.0.facts.1.line"),
              cleanup_line);
    release_late(runtime, began_ns - BELAY_MS(100));

    json_t *report = dump_json(belay_dump_cancels, runtime);
    EXPECT_EQ(number_at(report, "cancels.0.straggler.at.line"), sleep_line);
    EXPECT_EQ(number_at(report, "cancels.0.straggler.then.line"), cleanup_line);
    EXPECT_GT(number_at(report, "lost"), 0);
    EXPECT_EQ(number_at(report, "hits") + number_at(report, "lost"), CROWD + 1);
    snprintf(line, sizeof line, ":%d: belay_shield(belay_event_wait", cleanup_line);
    EXPECT_CONTAINS(strstr(dump(belay_dump_cancels, runtime, BELAY_TEXT), "straggler member"),
                    line);
    stop(runtime);
}

struct fail {
    char unused;
};

BELAY_STATIC_TASK(fail)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    BELAY_RETURN(-EIO);
    BELAY_END;
}

struct slow_cleanup {
    int status;
};

BELAY_STATIC_TASK(slow_cleanup)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep(BELAY_SEC(9)));
    BELAY_FINALLY;
    BELAY_CATCH(self->status, belay_shield(belay_timeout(BELAY_MS(5), belay_sleep(BELAY_SEC(8)))));
    BELAY_END;
}

struct story {
    belay_group group;
    int status;
};

BELAY_STATIC_TASK(story)
{
    BELAY_BEGIN;
    BELAY_CATCH(self->status, belay_timeout(BELAY_MS(1), belay_sleep(BELAY_SEC(7))));
    EXPECT_EQ(belay_trace(belay_runtime_current(), BELAY_TRACE_CANCELS), 0);
    BELAY_CHECK(belay_spawn(&self->group, slow_cleanup));
    BELAY_CHECK(belay_spawn(&self->group, fail));
    BELAY_CATCH(self->status, belay_join(&self->group));
    EXPECT_EQ(belay_trace(belay_runtime_current(), 0), BELAY_TRACE_CANCELS);
    BELAY_CATCH(self->status, belay_timeout(BELAY_MS(1), belay_sleep(BELAY_SEC(7))));

    expect_lines(strstr(dump(belay_dump_cancels, belay_runtime_current(), BELAY_TEXT), "cancels:"),
                 "cancels:\n"
                 "  cancelled 1.? ms ago by deadline: 1 hit, delivered in * us, ended in * us\n"
                 "    task slow_cleanup: 1 hit, *\n"
                 "      frame slow_cleanup at *: belay_shield(*)\n"
                 "  cancelled 6.? ms ago by failure (code -5) in fail after *: 1 hit, * 5.? ms\n"
                 "    task slow_cleanup: 1 hit, *\n"
                 "      frame slow_cleanup at *: belay_sleep(BELAY_SEC(9))\n"
                 "      then frame slow_cleanup at *: belay_shield(*)\n");
    BELAY_END;
}

TEST(a_cleanup_can_be_hit_too_and_only_while_tracing_is_on)
{
    EXPECT_EQ(belay_simulate(NULL, story), 0);
}
