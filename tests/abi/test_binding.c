/* A binding written by hand, as another language would: no task macro, and no private name. */
#include <belay.h>
#include <stdlib.h>

#include "tests/support/harness.h"

enum { STEPS = 8, CLEAN_UP = STEPS };

struct frame;

/* Made at run time, and so far from the step function. */
struct function {
    belay_task_type type;
    const belay_site *defers[BELAY_DEFER_SLOTS];
    belay_site sites[STEPS + 1];
    /* Starts step `at` and returns true; or returns false at the end. `status` is the last step's.
     */
    bool (*start)(belay_await *await, struct frame *self, int at, int status, belay_op *op);
};

struct frame {
    struct function *function;
    belay_channel *channel;
    belay_group group;
    int item;
};

static struct function *parent, *child;
static _Atomic int cleaned_up;

static belay_step step(belay_await *await, void *memory, int status, void *resume)
{
    struct frame *self = memory;
    belay_site *sites = self->function->sites;
    belay_op op;

    if (resume == &sites[CLEAN_UP]) {
        cleaned_up++;
        return (belay_step){0};
    }
    if (!resume)
        belay_frame_defer(await, &sites[CLEAN_UP], 0);
    for (int at = resume ? (int)((belay_site *)resume - sites) + 1 : 0;
         status != BELAY_CANCELLED && status != BELAY_STILL_WAITING; at++) {
        belay_frame_at(await, &sites[at]);
        if (!self->function->start(await, self, at, status, &op))
            break;
        status = belay_await_settle(await, op);
    }
    return (belay_step){status};
}

static struct function *define(const char *name, __typeof__(parent->start) start)
{
    struct function *made = calloc(1, sizeof *made);

    made->type = (belay_task_type){step, name, sizeof(struct frame), _Alignof(struct frame)};
    made->start = start;
    for (int i = 0; i <= STEPS; i++)
        made->sites[i] = (belay_site){&made->sites[i], "step", __FILE__, name, made->defers, i};
    return made;
}

static void *fill(struct frame *frame, struct function *function, belay_channel *channel, int item)
{
    EXPECT(frame);
    *frame = (struct frame){.function = function, .channel = channel, .item = item};
    return frame;
}

static bool send_item(belay_await *await, struct frame *self, int at, int status, belay_op *op)
{
    (void)status;
    if (at == 0)
        *op = belay_channel_send_op(await, self->channel, &self->item, sizeof self->item);
    return at == 0;
}

static belay_op call_sender(belay_await *await, struct frame *self, int item)
{
    return belay_call_frame_op(
        await, fill(belay_call_frame_new(await, &child->type), child, self->channel, item));
}

static bool converse(belay_await *await, struct frame *self, int at, int status, belay_op *op)
{
    belay_group_options options = {.limit = 1};
    belay_spawn_options where = {.group = &self->group};

    switch (at) {
    case 0: /* Nobody receives, so the timeout ends the call. */
        EXPECT(belay_timeout_enter(await, BELAY_MS(1)));
        *op = belay_leave_op(await, call_sender(await, self, 1));
        return true;
    case 1:
        EXPECT_EQ(status, -ETIMEDOUT);
        EXPECT_EQ(cleaned_up, 1);
        EXPECT_EQ(belay_group_open_sized(&self->group, &options, sizeof options), 0);
        *op = belay_spawn_frame_op(
            await, fill(belay_spawn_frame_new(&child->type), child, self->channel, 42), &where,
            sizeof where);
        return true;
    case 2: /* The shield hides a deadline that has passed. */
        EXPECT_EQ(status, 0);
        EXPECT(belay_timeout_at_enter(await, 1) && belay_shield_enter(await));
        *op = belay_channel_receive_op(await, self->channel, &self->item, sizeof self->item);
        *op = belay_leave_op(await, belay_leave_op(await, *op));
        return true;
    case 3:
        EXPECT_EQ(status, 1);
        *op = belay_join_op(await, &self->group);
        return true;
    case 4:
        EXPECT_EQ(status, 0);
        *op = belay_ready(self->item);
        return true;
    default:
        return false;
    }
}

TEST_ON_WORKERS(a_binding_calls_spawns_wraps_and_defers)
{
    belay_config config = {.workers = workers};
    belay_channel *channel = belay_channel_new_sized(sizeof(int), 0, NULL, 0);

    parent = define("parent", converse);
    child = define("child", send_item);
    void *frame = fill(belay_spawn_frame_new(&parent->type), parent, channel, 0);
    EXPECT_EQ(belay_run_frame(frame, &config, sizeof config), 42);
    EXPECT_EQ(cleaned_up, 3);
    belay_channel_release(channel);
    free(parent);
    free(child);
}
