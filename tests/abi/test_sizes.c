/* Programs whose structs are shorter or longer than the library's. */
#include <belay.h>
#include <belay/test.h>

#include "tests/support/harness.h"

/* The two arguments for a `type` of a later version, whose new option is `value`. */
#define LATER(type, value, ...) \
    (const type *)&(struct {    \
        type known;             \
        uint64_t later;         \
    }){{__VA_ARGS__}, value},   \
        sizeof(type) + sizeof(uint64_t)

static int refusals;

static void count_refusal(const belay_report *report, void *context)
{
    (void)context;
    EXPECT_CONTAINS(report->message, "an option of a later belay than");
    EXPECT_CONTAINS(report->message, belay_version());
    refusals++;
}

struct idle {
    char unused;
};

BELAY_STATIC_TASK(idle)
{
    BELAY_BEGIN;
    BELAY_END;
}

static void *idle_frame(void)
{
    return belay_spawn_frame_new(BELAY_TASK_TYPE(idle));
}

struct ask {
    uint64_t later;
    belay_group group;
    int status;
};

BELAY_STATIC_TASK(ask)
{
    BELAY_BEGIN;
    const int wanted = self->later ? -ENOTSUP : 0;
    belay_scope *scope = belay_scope_new();
    EXPECT_EQ(
        belay_scope_cancel_with_sized(scope, LATER(belay_cancel_options, self->later, .code = 5)),
        wanted);
    EXPECT_EQ(belay_scope_reason(scope).code, 5);
    belay_scope_release(scope);

    belay_channel *channel =
        belay_oneshot_new_sized(1, LATER(belay_channel_options, self->later, 0));
    EXPECT_EQ(channel == NULL, wanted != 0);
    belay_channel_release(channel);

    belay_address address;
    belay_listener *listener = NULL;
    EXPECT_EQ(belay_address_parse(&address, "127.0.0.1", 0), 0);
    EXPECT_EQ(
        belay_listen_at_sized(&listener, &address, LATER(belay_listen_options, self->later, 0)),
        wanted);
    belay_listener_close(listener);

    EXPECT_EQ(belay_group_open_sized(&self->group, LATER(belay_group_options, self->later, 0)),
              wanted);
    EXPECT_EQ(belay_spawn_frame(idle_frame(),
                                LATER(belay_spawn_options, self->later, .group = &self->group)),
              wanted);
    EXPECT_EQ(
        belay_group_cancel_with_sized(&self->group, LATER(belay_cancel_options, self->later, 0)),
        wanted);

    BELAY_CATCH(self->status, belay_retry_sized_op(BELAY_AWAITING, BELAY_TASK_TYPE(idle), NULL, 0,
                                                   LATER(belay_retry_options, self->later, 0)));
    EXPECT_EQ(self->status, self->later ? -ENOTSUP : 0);
    BELAY_CATCH(self->status, belay_hedge_sized_op(BELAY_AWAITING, BELAY_TASK_TYPE(idle), "", 1, 1,
                                                   LATER(belay_hedge_options, self->later, 0)));
    EXPECT_EQ(self->status, self->later ? -ENOTSUP : 0);
    BELAY_END;
}

TEST(a_later_option_is_refused_unless_it_is_zero)
{
    belay_config config = {.workers = 1, .on_error = count_refusal};

    EXPECT_EQ(belay_run(&config, ask, .later = 0), 0);
    EXPECT_EQ(refusals, 0);
    EXPECT_EQ(belay_run(&config, ask, .later = UINT64_C(1) << 63), 0);
    EXPECT_EQ(refusals, 8);
}

TEST(a_later_setting_is_refused_unless_it_is_zero)
{
    belay_runtime *runtime;

    EXPECT_EQ(belay_run_frame(idle_frame(), LATER(belay_config, 0, .workers = 1)), 0);
    EXPECT_EQ(belay_run_frame(idle_frame(), LATER(belay_config, 1, .on_error = count_refusal)),
              -ENOTSUP);
    EXPECT_EQ(
        belay_runtime_start_sized(&runtime, LATER(belay_config, 1, .on_error = count_refusal)),
        -ENOTSUP);
    EXPECT_EQ(refusals, 2);
    EXPECT_EQ(belay_simulate_frame(idle_frame(), LATER(belay_simulation, 0, 0)), 0);
    EXPECT_EQ(belay_simulate_frame(idle_frame(), LATER(belay_simulation, 1, 0)), -ENOTSUP);
    EXPECT_EQ(belay_cancel_everywhere_frame(idle_frame(), LATER(belay_simulation, 1, 0)), -ENOTSUP);
}

TEST(nothing_past_an_older_struct_is_read_or_written)
{
    belay_config config = {.workers = 1, .cpus = "nonsense"};
    belay_runtime *runtime;
    struct {
        belay_metrics known;
        uint64_t later;
    } metrics = {{.tasks = 9, .queued = 9}, 9};

    EXPECT_EQ(belay_runtime_start_sized(&runtime, &config, offsetof(belay_config, cpus)), 0);
    EXPECT_EQ(belay_metrics_read_sized(runtime, 0, &metrics.known, offsetof(belay_metrics, queued)),
              0);
    EXPECT_EQ(metrics.known.tasks, 0);
    EXPECT_EQ(metrics.known.queued, 9);
    EXPECT_EQ(belay_metrics_read_sized(runtime, 0, &metrics.known, sizeof metrics), 0);
    EXPECT_EQ(metrics.later, 0);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}
